// Consumer groups: the list with their lag, one group, and resetting its offsets.

import { call, repeat } from "./api.js";
import { chart } from "./chart.js";
import { dialog } from "./dialog.js";
import { badge, button, choice, conceal, el, field, figures, heading, link, notify } from "./dom.js";
import { brief, count, printable, withZone } from "./format.js";
import { lags } from "./samples.js";
import { numeric, table } from "./table.js";

const PAUSE_MS = 2000;
const LINES_MAX = 6;
const PLACES = ["start", "end", "15m ago", "1h ago", "1d ago", "last:100"];

const stateBadge = ({ state }) => badge(state, { Stable: "good", Empty: "muted" }[state] ?? "poor");
const line = (id) => ({ label: printable(id), points: lags.of(id) });
/** No URL can end in these ids. */
const groupLink = ({ id }) => (["", ".", ".."].includes(id) ? `"${id}"` : link(printable(id), "groups", id));
const topicColumn = { label: "Topic", value: (it) => it.topic, show: (it) => link(it.topic, "topics", it.topic) };

export function groupsPage(main, signal) {
  const plot = chart("Lag of the groups that are furthest behind", brief);
  const list = table({
    title: "All groups",
    finds: "Filter groups",
    empty: "There are no groups yet.",
    sortedBy: 3,
    descending: true,
    columns: [
      { label: "Group", value: (it) => it.id, show: groupLink },
      { label: "State", value: (it) => it.state, show: stateBadge },
      { label: "Protocol", value: (it) => it.type },
      numeric("Lag", (it) => it.lag),
    ],
  });
  main.append(heading("Groups"), plot.element, list.element);
  repeat(signal, PAUSE_MS, async () => {
    const { groups } = await call("GET", ["groups"], {}, signal);
    const known = groups.filter((it) => it.lag !== null).sort((one, other) => other.lag - one.lag);
    for (const group of known) lags.add(group.id, group.lag);
    lags.keepOnly(groups.map((it) => it.id));
    plot.element.hidden = known.length === 0;
    // By name, so that a group keeps its colour while the order changes.
    plot.show(known.slice(0, LINES_MAX).map((it) => it.id).sort().map(line));
    list.show(groups);
  });
}

/** The first submit shows what would change, and the second changes it. */
function reset(group, afterwards) {
  let previewed = null;
  const topics = [...new Set(group.partitions.map((it) => it.topic))];
  const preview = table({
    title: "What would change",
    columns: [
      { label: "Topic", value: (it) => it.topic },
      { label: "Partition", value: (it) => it.partition },
      numeric("From", (it) => it.old_offset),
      numeric("To", (it) => it.new_offset),
    ],
  });
  function setPreviewed(value) {
    [previewed, preview.element.hidden] = [value, !value];
    form.confirm.textContent = value ? "Reset" : "Preview";
  }
  const form = dialog({
    title: `Reset the offsets of ${printable(group.id)}`,
    action: "Preview",
    content: [
      el(
        "div",
        { class: "row" },
        field("To: start, end, an offset or a time", "to", { required: true, placeholder: "2h ago", list: "places" }),
        el("datalist", { id: "places" }, PLACES.map((value) => el("option", { value }))),
        choice("In", "topic", [["", "all its topics"], ...topics.map((it) => [it, it])]),
      ),
      preview.element,
    ],
    async submit(given) {
      const dryRun = previewed !== JSON.stringify(given);
      const wanted = { to: withZone(given.to), topics: given.topic ? [given.topic] : [], dry_run: dryRun };
      const { partitions } = await call("POST", ["groups", group.id, "reset"], wanted);
      if (dryRun) {
        preview.show(partitions);
        setPreviewed(JSON.stringify(given));
        return false;
      }
      notify(`Reset ${count(partitions.length)} offsets.`);
      await afterwards();
    },
  });
  form.addEventListener("input", () => setPreviewed(null));
  setPreviewed(null);
}

function remove(id) {
  dialog({
    title: `Delete ${printable(id)}`,
    action: "Delete",
    isDangerous: true,
    content: el("p", {}, "Its offsets will be gone for good."),
    async submit() {
      await call("DELETE", ["groups", id]);
      notify("Deleted the group.");
      location.hash = "#/groups";
    },
  });
}

export function groupPage(main, signal, id) {
  let group = null;
  const [totals, plot] = [figures(), chart("Lag", brief)];
  const partitions = table({
    title: "Partitions",
    finds: "Filter partitions",
    empty: "It has no offsets.",
    sortedBy: 4,
    descending: true,
    columns: [
      topicColumn,
      { label: "Partition", value: (it) => it.partition },
      numeric("Committed", (it) => it.committed_offset),
      numeric("End", (it) => it.end_offset),
      numeric("Lag", (it) => it.lag),
      { label: "Member", value: (it) => it.member_id && printable(it.member_id) },
    ],
  });
  const members = table({
    title: "Members",
    empty: "It has no members.",
    columns: [
      { label: "Member", value: (it) => printable(it.member_id) },
      { label: "Client", value: (it) => printable(it.client_id) },
      { label: "Host", value: (it) => it.client_host },
      numeric("Partitions", (it) => it.partition_count),
    ],
  });
  const actions = [
    button("Delete", () => remove(id), { class: "danger" }),
    button("Reset offsets", () => group && reset(group, refresh), { class: "primary" }),
  ];
  const cards = [totals, plot, partitions, members].map((it) => it.element);
  const reveal = conceal(cards);
  main.append(heading(printable(id), ...actions), ...cards);

  async function refresh() {
    group = await call("GET", ["groups", id], {}, signal);
    // First, since a chart measures its width.
    reveal();
    if (group.lag !== null) lags.add(id, group.lag);
    totals.show([
      ["Lag", count(group.lag)],
      ["State", printable(group.state)],
      ["Members", count(group.members.length)],
      ["Protocol", printable([group.type, group.assignor].filter(Boolean).join(", "))],
    ]);
    plot.show([line(id)]);
    partitions.show(group.partitions);
    members.show(group.members);
  }
  repeat(signal, PAUSE_MS, refresh);
}
