// The list of topics, and the dialogs that create a topic or a view.

import { call, repeat } from "./api.js";
import { dialog, optionalNumber, pairs } from "./dialog.js";
import { badge, button, choice, el, field, heading, link, notify } from "./dom.js";
import { numeric, table } from "./table.js";

const PAUSE_MS = 5000;
const NUMBER = { type: "number", min: 1, placeholder: "the broker's default" };

async function create(topic) {
  await call("POST", ["topics"], topic);
  notify(`Created ${topic.name}.`);
  location.hash = `#/topics/${topic.name}`;
}

function createTopic() {
  dialog({
    title: "Create a topic",
    action: "Create",
    content: [
      field("Name", "name", { required: true }),
      el("div", { class: "row" }, field("Partitions", "partitions", NUMBER), field("Replicas", "replicas", NUMBER)),
      field("Settings, one on each line", "settings", { rows: 3, placeholder: "retention.ms=86400000" }, "textarea"),
    ],
    submit: (given) =>
      create({
        name: given.name.trim(),
        partitions: optionalNumber(given.partitions),
        replication_factor: optionalNumber(given.replicas),
        configs: Object.fromEntries(pairs(given.settings)),
      }),
  });
}

export function createView(source = "") {
  dialog({
    title: "Create a view",
    action: "Create",
    content: [
      el("p", { class: "muted" }, "A view is read like a topic, and has those records of its source that match. It stores nothing."),
      el("div", { class: "row" }, field("Name", "name", { required: true }), field("Source", "source", { required: true, value: source })),
      choice("Choose by", "kind", [
        ["view.tags", "tags, as in: paid || shipped"],
        ["view.filter", "headers, as in: region = 'eu' AND amount > 100"],
      ]),
      field("Condition", "condition", { required: true, class: "mono" }),
    ],
    submit: (given) =>
      create({ name: given.name.trim(), configs: { "view.source": given.source.trim(), [given.kind]: given.condition } }),
  });
}

function health(topic) {
  if (topic.leaderless) return [`${topic.leaderless} without a leader`, "bad"];
  return topic.under_replicated ? [`${topic.under_replicated} under-replicated`, "poor"] : ["in sync", "good"];
}

export function topicsPage(main, signal) {
  let topics = [];
  const show = () => list.show(topics.filter((it) => internal.checked || !it.internal));
  const internal = el("input", { type: "checkbox", id: "internal", change: show });
  const list = table({
    title: "All topics",
    finds: "Filter topics",
    empty: "There are no topics yet.",
    beside: [internal, el("label", { for: "internal" }, "Internal too")],
    columns: [
      { label: "Name", value: (it) => it.name, show: (it) => link(it.name, "topics", it.name) },
      { label: "State", value: (it) => health(it)[0], show: (it) => badge(...health(it)) },
      numeric("Partitions", (it) => it.partition_count),
      numeric("Replicas", (it) => it.replication_factor),
    ],
  });
  const actions = [button("Create a view", () => createView()), button("Create a topic", createTopic, { class: "primary" })];
  main.append(heading("Topics", ...actions), list.element);
  repeat(signal, PAUSE_MS, async () => {
    ({ topics } = await call("GET", ["topics"], {}, signal));
    show();
  });
}
