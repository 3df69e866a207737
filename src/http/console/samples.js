// The recent past of the figures that are drawn. It begins when the console is opened.

export const SPAN_MS = 10 * 60 * 1000;

/** Lists of [time, value], by name. */
export class History {
  series = new Map();

  add(name, value, time = Date.now()) {
    if (!this.series.has(name)) this.series.set(name, []);
    const points = this.series.get(name);
    points.push([time, value]);
    while (points[0][0] < time - SPAN_MS) points.shift();
  }

  of(name) {
    return this.series.get(name) ?? [];
  }

  keepOnly(names) {
    const kept = new Set(names);
    for (const name of this.series.keys()) if (!kept.has(name)) this.series.delete(name);
  }
}

/** This node's rates. It has a "sample" event for each new one. */
export class Load extends EventTarget {
  history = new History();
  latest = null;

  take(sample) {
    const [before, seconds] = [this.latest, (sample.timestamp - this.latest?.timestamp) / 1000];
    this.latest = sample;
    const rate = (name, index) => (sample.shards[index][name] - before.shards[index]?.[name]) / seconds;
    // After a restart the counters begin again.
    if (before && sample.shards.every((_, index) => rate("cpu_seconds", index) >= 0)) {
      for (const name of ["appended_bytes", "appended_records", "fetched_bytes", "fetched_records"]) {
        this.history.add(name, sample.shards.reduce((sum, _, index) => sum + Math.max(0, rate(name, index)), 0));
      }
      sample.shards.forEach((_, index) => this.history.add(index, Math.min(1, rate("cpu_seconds", index))));
    }
    this.dispatchEvent(new Event("sample"));
  }
}

export const load = new Load();
export const lags = new History();
