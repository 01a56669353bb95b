// The form for a new cell, or for a new version of one.

import * as api from "./api.js";
import { fieldsOf, h } from "./dom.js";
import { choices, dialog, field, same, toast, TYPES } from "./parts.js";

const unsent = new Map(); // Text that was typed and not stored, by the id of the cell that it revises.

export function write(old) {
  const oninput = () => unsent.set(old?.id, text.value);
  const text = h(
    "textarea",
    { name: "text", rows: 4, required: true, autofocus: true, oninput },
    unsent.get(old?.id) ?? old?.text,
  );
  const type = choices("type", same(TYPES));
  type.value = TYPES.includes(old?.type) ? old.type : "fact";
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
    old?.backers.length > 0 && h("p.faint", {}, "The new version starts with no backers."),
  ];
  dialog(old ? "Revise the cell" : "Add a cell", body, old ? "Revise" : "Add", async (form) => {
    const { tags = "", ...given } = fieldsOf(form);
    const typed = tags
      .split(",")
      .map((each) => each.trim())
      .filter(Boolean);
    const draft = { ...given, text: text.value, tags: old && tags === shownTags ? old.tags : typed };
    if (old && text.value === old.text.replace(/\r\n?/g, "\n") && type.value === old.type && tags === shownTags)
      throw new Error("nothing has changed");
    const written = await (old
      ? api.post(`cells/${old.id}/revise`, { text: draft.text, type: draft.type, tags: draft.tags })
      : api.post("cells", draft));
    unsent.delete(old?.id);
    toast(written.warnings.join("; ") || (written.created ? "Stored." : "You had written that already."));
    location.hash = `#/cell/${written.id}`;
  });
}
