// One topic: its figures, and tabs for its records, its partitions and its settings.

import { call, repeat } from "./api.js";
import { dialog, optionalNumber, pairs } from "./dialog.js";
import { badge, button, conceal, el, field, figures, heading, link, notify } from "./dom.js";
import { count, printable } from "./format.js";
import { produce } from "./produce.js";
import { recordBrowser } from "./records.js";
import { numeric, table } from "./table.js";
import { createView } from "./topics.js";

const PAUSE_MS = 3000;
/** Each refresh asks every partition for its offsets. */
const PAUSE_MS_PER_PARTITION = 1;

const span = (it) => (it.end_offset === null ? null : it.end_offset - it.start_offset);

function state(partition) {
  if (partition.leader === null) return ["no leader", "bad"];
  if (partition.end_offset === null) return ["offline", "bad"];
  return partition.in_sync_replicas.length < partition.replicas.length ? ["under-replicated", "poor"] : ["in sync", "good"];
}

function partitionsTab() {
  const list = table({
    title: "Partitions",
    finds: "Filter partitions",
    columns: [
      { label: "Partition", value: (it) => it.partition },
      { label: "State", value: (it) => state(it)[0], show: (it) => badge(...state(it)) },
      { label: "Leader", value: (it) => it.leader },
      { label: "Replicas", value: (it) => it.replicas.join(", ") },
      { label: "In sync", value: (it) => it.in_sync_replicas.join(", ") },
      numeric("Start", (it) => it.start_offset),
      numeric("End", (it) => it.end_offset),
      numeric("Offsets", span),
    ],
  });
  return { elements: [list.element], show: (topic) => list.show(topic.partitions) };
}

function settingsTab(name, signal, refresh) {
  async function submit(given) {
    const configs = Object.fromEntries(pairs(given.settings).map(([key, value]) => [key, value || null]));
    await call("PATCH", ["topics", name], { partitions: optionalNumber(given.partitions), configs });
    notify(`Changed ${name}.`);
    await refresh();
  }
  const change = () =>
    dialog({
      title: `Change ${name}`,
      action: "Change",
      submit,
      content: [
        field("Settings, one on each line; an empty value restores the default", "settings", { rows: 4, placeholder: "retention.ms=86400000" }, "textarea"),
        field("Partitions in all; keys then map to other partitions than before", "partitions", { type: "number", min: 1, placeholder: "unchanged" }),
      ],
    });
  const list = table({
    title: "Settings",
    finds: "Filter settings",
    empty: "This user is not allowed to see the settings.",
    beside: [button("Change", change)],
    sortedBy: 2,
    descending: true,
    columns: [
      { label: "Name", value: (it) => it.name, style: "mono" },
      { label: "Value", value: (it) => printable(it.value ?? ""), style: "mono" },
      { label: "Set by", value: (it) => (it.source === "default" ? null : it.source) },
    ],
  });
  const show = (topic) => list.show(Object.entries(topic.configs ?? {}).map(([name, it]) => ({ name, ...it })));
  return { elements: [list.element], show };
}

function remove(name) {
  dialog({
    title: `Delete ${name}`,
    action: "Delete",
    isDangerous: true,
    content: [el("p", {}, "Its records will be gone for good."), field("Type its name to confirm", "name", { required: true })],
    async submit(given) {
      if (given.name !== name) throw new Error("That is not its name.");
      await call("DELETE", ["topics", name]);
      notify(`Deleted ${name}.`);
      location.hash = "#/topics";
    },
  });
}

function summary({ partitions, configs, relaxed }) {
  const [unwell, source] = [partitions.filter((it) => state(it)[1] !== "good").length, configs?.["view.source"]?.value];
  return [
    ["Partitions", count(partitions.length)],
    ["Replicas", count(partitions[0].replicas.length)],
    ["Not in sync", count(unwell), unwell > 0 && "poor"],
    source ? ["A view of", link(source, "topics", source)] : ["Offsets kept", count(partitions.reduce((sum, it) => sum + span(it), 0))],
    ["Acknowledges", relaxed === null ? "–" : relaxed ? "before a sync" : "after a sync", relaxed && "poor"],
  ];
}

export function topicPage(main, signal, name, wanted) {
  const tabs = { records: recordBrowser, partitions: partitionsTab, settings: settingsTab };
  const current = Object.hasOwn(tabs, wanted) ? wanted : "records";
  const [totals, tab] = [figures(), tabs[current](name, signal, refresh)];
  const links = Object.keys(tabs).map((it) => link(it[0].toUpperCase() + it.slice(1), "topics", name, it));
  links[Object.keys(tabs).indexOf(current)].ariaCurrent = "page";
  const forTopics = [
    button("Create a view", () => createView(name)),
    button("Produce a record", () => produce(name, () => Promise.all([refresh(), tab.reload?.()])), { class: "primary" }),
  ];
  const title = heading(printable(name), button("Delete", () => remove(name), { class: "danger" }), ...forTopics);
  const reveal = conceal([totals.element, ...tab.elements]);
  main.append(title, totals.element, el("nav", { "aria-label": "Topic" }, links), ...tab.elements);

  let dueAt = 0;
  async function refresh() {
    const topic = await call("GET", ["topics", name], { all_configs: true }, signal);
    reveal();
    dueAt = Date.now() + PAUSE_MS_PER_PARTITION * topic.partitions.length;
    for (const action of forTopics) action.hidden = Boolean(topic.configs?.["view.source"]?.value);
    totals.show(summary(topic));
    tab.show(topic);
  }
  repeat(signal, PAUSE_MS, () => Date.now() >= dueAt && refresh());
}
