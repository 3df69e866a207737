// Modal dialogs. The browser keeps the focus inside, closes them on Escape, and gives the focus back.

import { button, el } from "./dom.js";

/**
 * `submit` gets the fields by name. The dialog closes unless that throws, which shows the error, or
 * gives false. Without `submit` it only shows `content`. Gives the form.
 */
export function dialog({ title, content, action, submit, isDangerous = false }) {
  const complaint = el("p", { role: "alert" });
  const confirm = submit && el("button", { class: isDangerous ? "danger" : "primary", name: "confirm" }, action);
  async function send(event) {
    event.preventDefault();
    if (!submit || confirm.ariaDisabled === "true") return;
    [confirm.ariaDisabled, complaint.textContent] = [true, ""];
    try {
      if ((await submit(Object.fromEntries(new FormData(form)))) !== false) box.close();
    } catch (error) {
      complaint.textContent = error.message;
    }
    confirm.ariaDisabled = false;
  }
  const actions = el("div", { class: "row actions" }, button(submit ? "Cancel" : "Close", () => box.close()), confirm);
  const form = el("form", { submit: send }, el("h2", {}, title), content, complaint, actions);
  const box = el("dialog", { "aria-label": title, close: () => box.remove() }, form);
  document.body.append(box);
  box.showModal();
  return form;
}

/** The [key, value] of each line that is not blank. */
export function pairs(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  return lines.map((line) => {
    const at = line.indexOf("=");
    if (at < 0) throw new Error(`Write “${line}” as name=value.`);
    return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
  });
}

export const optionalNumber = (text) => (text ? Number(text) : undefined);
