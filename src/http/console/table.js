// A card with a table that can be sorted, filtered and paged.
//
// Only one page is in the document, and a refresh touches only the cells that changed. So it stays
// quick with any number of rows, and keeps the focus where it is.

import { button, el } from "./dom.js";
import { count } from "./format.js";

const PAGE_ROWS = 50;
const ALPHABET = new Intl.Collator("en", { numeric: true });

function compare(one, other) {
  if (typeof one === "string" && typeof other === "string") return ALPHABET.compare(one, other);
  return (one ?? -Infinity) > (other ?? -Infinity) ? 1 : -(one !== other);
}

export const numeric = (label, value) => ({ label, value, style: "number", show: (row) => count(value(row)) });

/**
 * A column has a `label`, a `value` for sorting and filtering, and may have a `style` and its own
 * way to `show` a row. With `finds`, the label of a box, rows can be filtered.
 */
export function table({ title, columns, empty, finds, sortedBy = null, descending = false, beside = [] }) {
  let [rows, page] = [null, 0];
  const shown = new WeakMap();
  const change = (act) => () => {
    act();
    draw();
  };
  const search = el("input", { type: "search", placeholder: finds, "aria-label": finds, input: change(() => (page = 0)) });
  const sort = (index) => () => {
    descending = index === sortedBy ? !descending : columns[index].style === "number";
    [sortedBy, page] = [index, 0];
  };
  const heads = columns.map((column, index) =>
    el("th", { scope: "col", class: column.style }, button(column.label, change(sort(index)), { class: "plain" })),
  );
  const [body, nothing, range] = [el("tbody"), el("p", { class: "empty" }, "Loading…"), el("span", { class: "muted grow" })];
  const [back, on] = [button("Previous", change(() => page--)), button("Next", change(() => page++))];
  const pager = el("div", { class: "row", hidden: true }, range, back, on);
  const element = el(
    "section",
    { class: "card" },
    el("div", { class: "row" }, el("h2", {}, title), finds && search, beside),
    el("div", { class: "scroll" }, el("table", { "aria-label": title }, el("thead", {}, el("tr", {}, heads)), body), nothing),
    pager,
  );

  function chosen() {
    const wanted = search.value.trim().toLowerCase();
    const has = (row) => columns.some((column) => String(column.value(row) ?? "").toLowerCase().includes(wanted));
    const found = wanted ? rows.filter(has) : [...rows];
    const value = columns[sortedBy]?.value;
    return value ? found.sort((one, other) => (descending ? -1 : 1) * compare(value(one), value(other))) : found;
  }

  function drawRow(row, place) {
    const line = body.rows[place] ?? body.appendChild(el("tr", {}, columns.map((it) => el("td", { class: it.style }))));
    columns.forEach((column, index) => {
      const [cell, state] = [line.cells[index], JSON.stringify([column.value(row), column.identity?.(row)])];
      if (shown.get(cell) !== state) cell.replaceChildren((column.show ?? column.value)(row) ?? "–");
      shown.set(cell, state);
    });
  }

  function draw() {
    if (!rows) return;
    const found = chosen();
    const last = Math.max(0, Math.ceil(found.length / PAGE_ROWS) - 1);
    page = Math.max(0, Math.min(page, last));
    const visible = found.slice(page * PAGE_ROWS, (page + 1) * PAGE_ROWS);
    visible.forEach(drawRow);
    while (body.rows.length > visible.length) body.lastChild.remove();
    heads.forEach((head, index) => (head.ariaSort = index === sortedBy ? (descending ? "descending" : "ascending") : null));
    [nothing.hidden, nothing.textContent] = [found.length > 0, rows.length ? "Nothing matches." : empty];
    [pager.hidden, back.ariaDisabled, on.ariaDisabled] = [last === 0, page === 0, page === last];
    range.textContent = `${count(page * PAGE_ROWS + 1)}–${count(page * PAGE_ROWS + visible.length)} of ${count(found.length)}`;
  }

  return {
    element,
    /** With `firstShown`, it turns to the page that has this row. */
    show(all, firstShown = undefined) {
      rows = all;
      if (firstShown !== undefined) page = Math.floor(firstShown / PAGE_ROWS);
      draw();
    },
  };
}
