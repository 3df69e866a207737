// The dialog that writes one record.

import { call } from "./api.js";
import { dialog, optionalNumber, pairs } from "./dialog.js";
import { el, field, notify } from "./dom.js";

export function produce(topic, afterwards) {
  dialog({
    title: `Produce a record to ${topic}`,
    action: "Produce",
    content: [
      el(
        "div",
        { class: "row" },
        field("Key", "key", { class: "mono", placeholder: "none" }),
        field("Partition", "partition", { type: "number", min: 0, placeholder: "by key, or else 0" }),
      ),
      field("Value", "value", { rows: 6 }, "textarea"),
      field("Headers, one on each line", "headers", { rows: 2, placeholder: "tag=paid" }, "textarea"),
    ],
    async submit(given) {
      const record = {
        key: given.key || null,
        value: given.value,
        partition: optionalNumber(given.partition),
        headers: pairs(given.headers).map(([key, value]) => ({ key, value })),
      };
      const { records } = await call("POST", ["topics", topic, "records"], { records: [record] });
      notify(`Stored in partition ${records[0].partition} at offset ${records[0].offset}.`);
      // The record is stored, so a failure to show it must not invite a second try.
      afterwards().catch(() => {});
    },
  });
}
