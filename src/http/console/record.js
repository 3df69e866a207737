// The dialog that shows one record in full, or the start of one that is large.

import { call } from "./api.js";
import { dialog } from "./dialog.js";
import { el, notify } from "./dom.js";
import { hexDump, indented, moment, oneLine, printable, size } from "./format.js";

const FIELD_BYTES = 64 * 1024;

function part(record, name, label) {
  const [base64, whole] = [record[`${name}_base64`], record[`${name}_bytes`]];
  const remarks = [base64 !== undefined && "binary", whole && `the first ${size(FIELD_BYTES)} of ${size(whole)}`];
  const title = el("h3", {}, [label, ...remarks].filter(Boolean).join(", "));
  if (record[name] === null) return [title, el("pre", { class: "muted" }, "null")];
  return [title, el("pre", { tabindex: 0 }, base64 === undefined ? printable(indented(record[name]), true) : hexDump(base64))];
}

export async function showRecord({ topic, partition, offset }) {
  const wanted = { partition, from: `offset:${offset}`, limit: 1, field_bytes: FIELD_BYTES };
  let record;
  try {
    [record] = (await call("GET", ["topics", topic, "records"], wanted)).records;
  } catch (error) {
    return notify(error.message);
  }
  if (record?.offset !== offset) return notify("The partition no longer has this record.");
  const headers = record.headers.map((it) => `${oneLine(it, "key")}: ${oneLine(it, "value")}`);
  if (record.header_count) headers.push(`… and ${record.header_count - headers.length} more`);
  dialog({
    title: `Partition ${partition}, offset ${offset}`,
    content: [
      el("p", { class: "muted" }, `${moment(record.timestamp)} (${record.timestamp})`),
      ...part(record, "key", "Key"),
      ...part(record, "value", "Value"),
      ...(headers.length ? [el("h3", {}, "Headers"), el("pre", { tabindex: 0 }, headers.join("\n"))] : []),
    ],
  });
}
