// The form for a new cell, or for a new version of one.

import * as api from "./api.js";
import { dialog, toast } from "./controls.js";
import { fieldsOf, h } from "./dom.js";
import { choices, field, instant, listed, same, timeField, TYPES } from "./parts.js";
import { direction } from "./text.js";

export function write(old) {
  const dir = direction(old?.text ?? "");
  const text = h("textarea", { name: "text", rows: 4, required: true, autofocus: true, dir }, old?.text);
  const type = choices("type", same(TYPES));
  type.options[Math.max(0, TYPES.indexOf(old?.type))].defaultSelected = true;
  const shownTags = old?.tags.join(", ") ?? "";
  const body = [
    field("Text", text),
    h(
      "div.fields",
      {},
      field("Type", type),
      field("Namespace", h("input", { name: "namespace", value: old?.namespace ?? "default", readonly: Boolean(old) })),
      field("Tags, with commas between", h("input", { name: "tags", value: shownTags })),
    ),
    !old && timeField("Said at: when it was true, if that is before now", "said_at"),
    old?.backers.length > 0 && h("p.faint", {}, "The new version starts with no backers."),
  ];
  async function submit(form) {
    const sameTags = old && form.elements.tags.value === shownTags;
    const edit = { text: text.value, type: type.value, tags: sameTags ? old.tags : listed(form.elements.tags.value) };
    if (sameTags && edit.text === old.text.replace(/\r\n?/g, "\n") && edit.type === old.type)
      throw new Error("nothing has changed");
    const { namespace, said_at } = fieldsOf(form);
    if (new Date(said_at) > Date.now()) throw new Error("“Said at” is in the future: give an earlier time, or none");
    const written = await (old
      ? api.post(`cells/${old.id}/revise`, edit)
      : api.post("cells", { ...edit, namespace, said_at: instant(said_at) }));
    // At once, since a change of page clears the toast.
    history.pushState(null, "", `#/cell/${written.id}`);
    dispatchEvent(new HashChangeEvent("hashchange"));
    toast(written.warnings.join("; ") || (written.created ? "Stored." : "You had written that already."));
  }
  dialog(old ? "Revise the cell" : "Add a cell", body, old ? "Revise" : "Add", submit, { draft: old?.id ?? "new" });
}
