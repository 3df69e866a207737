// The first page: this node's traffic and cores, and the health of the cluster.

import { call, repeat } from "./api.js";
import { chart } from "./chart.js";
import { badge, el, figures, heading, link } from "./dom.js";
import { brief, count, percent, size } from "./format.js";
import { load } from "./samples.js";
import { numeric, table } from "./table.js";

const PAUSE_MS = 3000;
const TROUBLES = { leaderless: ["no leader", "bad"], under_replicated: ["under-replicated", "poor"], moving: ["moving", "muted"] };

function showLoad(signal, [bytes, records, cores]) {
  const series = (label, name) => ({ label, points: load.history.of(name) });
  function draw() {
    bytes.show([series("In", "appended_bytes"), series("Out", "fetched_bytes")]);
    records.show([series("In", "appended_records"), series("Out", "fetched_records")]);
    cores.show((load.latest?.shards ?? []).map((_, index) => series(`Shard ${index}`, index)));
  }
  load.addEventListener("sample", draw, { signal });
  draw();
}

export function overviewPage(main, signal) {
  const [totals, health] = [figures(), el("span")];
  const charts = [
    chart("This node's throughput", (value) => `${size(value)}/s`, { least: 2048, base: 1024 }),
    chart("Its records a second", brief),
    chart("The load of its cores", percent, { least: 1 }),
  ];
  const brokers = table({
    title: "Brokers",
    empty: "There are no brokers.",
    columns: [
      { label: "Id", value: (it) => it.id },
      { label: "State", value: (it) => it.up, show: (it) => (it.up ? badge("up", "good") : badge("down", "bad")) },
      { label: "Address", value: (it) => it.address },
      { label: "Rack", value: (it) => it.rack },
      { label: "Quorum", value: (it) => it.role },
      numeric("Replicas", (it) => it.replicas),
      numeric("Leaders", (it) => it.leaders),
    ],
  });
  const troubled = table({
    title: "Partitions that need attention",
    columns: [
      { label: "Topic", value: (it) => it.topic, show: (it) => link(it.topic, "topics", it.topic, "partitions") },
      { label: "Partition", value: (it) => it.partition },
      { label: "State", value: (it) => it.trouble[0], show: (it) => badge(...it.trouble) },
      { label: "Leader", value: (it) => it.leader },
      { label: "Replicas", value: (it) => it.replicas.join(", ") },
      { label: "In sync", value: (it) => it.in_sync_replicas.join(", ") },
    ],
  });
  troubled.element.hidden = true;
  const grid = el("div", { class: "charts" }, charts.map((it) => it.element));
  main.append(heading("Overview", health), totals.element, grid, brokers.element, troubled.element);
  showLoad(signal, charts);

  repeat(signal, PAUSE_MS, async () => {
    const cluster = await call("GET", ["cluster"], {}, signal);
    const up = cluster.brokers.filter((it) => it.up).length;
    const [leaderless, short] = [cluster.leaderless.length, cluster.under_replicated.length];
    health.replaceChildren(cluster.in_sync ? badge("All is in sync", "good") : badge(cluster.trouble, "poor"));
    totals.show([
      ["Brokers up", `${up} of ${cluster.brokers.length}`, up < cluster.brokers.length && "bad"],
      ["Partitions", count(cluster.brokers.reduce((sum, it) => sum + it.leaders, leaderless))],
      ["Without a leader", count(leaderless), leaderless > 0 && "bad"],
      ["Under-replicated", count(short), short > 0 && "poor"],
      ["Connections here", count(load.latest?.shards.reduce((sum, it) => sum + it.connections, 0))],
      ["Memory here", load.latest?.resident_bytes ? size(load.latest.resident_bytes) : "–"],
    ]);
    const role = (id) => (id === cluster.quorum?.leader ? "leader" : cluster.quorum?.members.some((it) => it.id === id && it.voter) ? "voter" : null);
    brokers.show(cluster.brokers.map((it) => ({ ...it, role: role(it.id) })));
    const rows = Object.entries(TROUBLES).flatMap(([list, trouble]) => cluster[list].map((it) => ({ ...it, trouble })));
    troubled.element.hidden = rows.length === 0;
    troubled.show(rows);
  });
}
