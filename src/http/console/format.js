// Numbers, times and other people's bytes, as text for people.

const WHOLE = new Intl.NumberFormat("en-US");
const BRIEF = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const HEX_LINE_BYTES = 16;
/** Deeper JSON is not indented further, or its spaces would grow with the square of its size. */
const INDENT_MAX = 16;

export const count = (number) => (number === null || number === undefined ? "–" : WHOLE.format(number));
export const brief = (number) => BRIEF.format(number);
export const percent = (share) => `${Math.round(100 * share)}%`;

export function size(bytes) {
  const power = Math.min(4, Math.max(0, Math.floor(Math.log2(bytes) / 10)));
  return `${Number((bytes / 1024 ** power).toPrecision(3))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** In the local zone. */
export function moment(milliseconds) {
  const local = new Date(milliseconds - 60000 * new Date(milliseconds).getTimezoneOffset());
  if (milliseconds < 0 || Number.isNaN(local.getTime())) return String(milliseconds);
  return local.toISOString().replace("T", " ").slice(0, -1);
}

/** The console shows local times, and the broker may be in another zone. */
export function withZone(text) {
  const isLocal = /^\d{4}-\d\d-\d\d([ T][\d:.]+)?$/.test(text?.trim());
  const time = isLocal && Date.parse(`${text.trim().replace(" ", "T")}${text.includes(":") ? "" : "T00:00"}`);
  return time ? `time:${time}` : text?.trim();
}

/** Spells out what is invisible, or would turn the text around it. */
export function printable(text, keepsLines = false) {
  const escape = (character) => {
    if (keepsLines && "\n\t".includes(character)) return character;
    return { "\n": "\\n", "\t": "\\t", "\r": "\\r" }[character] ?? `\\u{${character.codePointAt(0).toString(16)}}`;
  };
  return text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, escape);
}

const bytesOf = (base64) => Array.from(atob(base64), (character) => character.charCodeAt(0));
const hex = (bytes) => bytes.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");

/** The field `name` of a record or a header, on one line; null if it is null. */
export function oneLine(object, name) {
  const [base64, more] = [object[`${name}_base64`], object[`${name}_bytes`] ? "…" : ""];
  if (base64 !== undefined) return `0x ${hex(bytesOf(base64))}${more}`;
  return object[name] === null ? null : printable(object[name]) + more;
}

export function hexDump(base64) {
  const [bytes, lines] = [bytesOf(base64), []];
  for (let at = 0; at < bytes.length; at += HEX_LINE_BYTES) {
    const line = bytes.slice(at, at + HEX_LINE_BYTES);
    const text = String.fromCharCode(...line.map((byte) => (byte >= 32 && byte < 127 ? byte : 46)));
    lines.push(`${at.toString(16).padStart(6, "0")}  ${hex(line).padEnd(3 * HEX_LINE_BYTES)} ${text}`);
  }
  return lines.join("\n");
}

/** Indents JSON, and leaves other text alone. It goes by tokens, so that no number loses a digit. */
export function indented(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const line = (change) => `\n${"  ".repeat(Math.min(INDENT_MAX, (depth += change)))}`;
  return text.replace(/"(?:[^"\\]|\\.)*"|\[\s*\]|\{\s*\}|[[\]{},:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return token + line(1);
    if (token === "}" || token === "]") return line(-1) + token;
    if (token === ",") return token + line(0);
    return token === ":" ? ": " : token.trim();
  });
}
