// Builds elements. A string always becomes text, never markup.

const NOTICE_MS = 5000;
let noticeTimer;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

/** An attribute that is a function listens for the event of its name. */
export function el(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function button(label, click, attributes = {}) {
  return el("button", { type: "button", click, ...attributes }, label);
}

/** A link within the console. */
export function link(label, ...path) {
  return el("a", { href: `#/${path.map(encodeURIComponent).join("/")}` }, label);
}

export function badge(label, tone) {
  return el("span", { class: `badge ${tone}` }, label);
}

export function heading(title, ...beside) {
  document.title = `${title} · Corelane`;
  return el("div", { class: "row" }, el("h1", { tabindex: -1 }, title), ...beside);
}

export function field(label, name, attributes = {}, tag = "input") {
  const plain = { name, autocomplete: "off", spellcheck: "false", ...attributes };
  return el("label", {}, el("span", {}, label), el(tag, plain));
}

/** `options` is a list of [value, label]. */
export function choice(label, name, options) {
  const entries = options.map(([value, text]) => el("option", { value }, text));
  return el("label", {}, el("span", {}, label), el("select", { name }, entries));
}

/** A row of headline figures. `show` takes a list of [label, text, tone]. */
export function figures() {
  const element = el("dl", { class: "figures" });
  const one = ([label, text, tone]) => el("div", {}, el("dt", {}, label), el("dd", { class: tone }, text));
  return { element, show: (all) => element.replaceChildren(...all.map(one)) };
}

/** Hides what would be empty until its subject is known to exist. Gives a function that shows it. */
export function conceal(elements) {
  for (const element of elements) element.hidden = true;
  return () => elements.forEach((element) => (element.hidden = false));
}

export function notify(text) {
  const notice = document.getElementById("notice");
  notice.textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => notice.replaceChildren(), NOTICE_MS);
}
