// A card with lines over time, and their latest values.

import { el, svg } from "./dom.js";

const [HEIGHT, LEFT, TOP, BOTTOM] = [170, 66, 8, 20];
const COLOURS = 6;
const SPAN_MS_MIN = 30000;
/** A line is broken where nothing was sampled for this long. */
const GAP_MS = 15000;

/** The least round number that is not below `value`, and whose half is round too. */
function roundUp(value, base) {
  const unit = base ** Math.floor(Math.log(value) / Math.log(base));
  const decade = unit * 10 ** Math.floor(Math.log10(value / unit));
  return decade * [1, 2, 4, 6, 8, 10].find((factor) => decade * factor >= value * (1 - 1e-9));
}

function stretches(points) {
  const all = [];
  points.forEach((point, index) => {
    if (index === 0 || point[0] - points[index - 1][0] > GAP_MS) all.push([point]);
    all.at(-1).push(point);
  });
  return all;
}

/** The scale reaches at least `least`. `show` takes a list of { label, points }. */
export function chart(title, format, { least = 2, base = 1000 } = {}) {
  const plot = svg("svg", { class: "plot", role: "img", "aria-label": `${title} over time` });
  const legend = el("div", { class: "legend" });
  const element = el("section", { class: "card" }, el("h2", {}, title), plot, legend);

  function show(series) {
    const [width, now, points] = [plot.clientWidth, Date.now(), series.flatMap((it) => it.points)];
    const first = points.reduce((time, point) => Math.min(time, point[0]), now - SPAN_MS_MIN);
    const top = roundUp(points.reduce((most, point) => Math.max(most, point[1]), least), base);
    const x = (time) => LEFT + ((width - LEFT) * (time - first)) / (now - first);
    const y = (value) => TOP + (HEIGHT - TOP - BOTTOM) * (1 - Math.max(0, value) / top);
    const grid = [0, top / 2, top].flatMap((value) => [
      svg("line", { x1: LEFT, x2: width, y1: y(value), y2: y(value) }),
      svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, format(value)),
    ]);
    const times = Object.entries({ start: first, middle: (first + now) / 2, end: now }).map(([anchor, time]) =>
      svg("text", { x: x(time), y: HEIGHT - 2, "text-anchor": anchor }, new Date(time).toTimeString().slice(0, 8)),
    );
    const colour = (index) => `series-${index % COLOURS}`;
    const lines = series.flatMap((it, index) =>
      stretches(it.points).map((stretch) => {
        const path = stretch.map(([time, value]) => `${x(time).toFixed(1)},${y(value).toFixed(1)}`);
        return svg("polyline", { class: colour(index), points: path.join(" ") });
      }),
    );
    plot.replaceChildren(...grid, ...times, ...lines);
    const entry = ({ label, points }, index) => {
      const latest = el("strong", {}, points.length ? format(points.at(-1)[1]) : "–");
      return el("span", {}, el("span", { class: `swatch ${colour(index)}` }), `${label} `, latest);
    };
    legend.replaceChildren(...series.map(entry));
  }
  return { element, show };
}
