// The dialog that says what forgetting a cell will erase, and then erases it.

import * as api from "./api.js";
import { dialog, toast } from "./controls.js";
import { fill, h, latestOnly } from "./dom.js";
import { counted, sentence, tag } from "./parts.js";
import { note } from "./text.js";

const WHY = {
  named: "this cell",
  earlier: "an earlier version",
  copy: "a copy",
  later: "a later version",
  not_yours: "not yours to erase",
  other_node: "another node must erase it",
};

export async function forget(cell, then) {
  const only = h("input", { type: "checkbox", name: "only" }),
    preview = h("div.preview", { "aria-live": "polite" });
  const request = (more) => api.post(`cells/${cell.id}/forget`, { only: only.checked, ...more });
  const reach = (plan) => JSON.stringify([plan?.erased.map((each) => each.id), plan?.complete]);
  let shown;
  const show = (plan) => fill(preview, planOf((shown = plan)));
  const look = latestOnly(() => request({ dry_run: true }), show);
  only.addEventListener("change", () => {
    shown = undefined;
    fill(preview, h("p.faint", {}, "Looking…"));
    look();
  });
  await look();

  async function submit() {
    const seen = shown;
    await look();
    if (!seen || reach(seen) !== reach(shown)) throw new Error("what would go has changed: read the list again");
    const done = await request();
    const said = `Forgotten: ${counted(done.erased.length, "cell")}.`;
    toast([said, ...done.warnings.map(sentence)].join(" "), { bad: !done.complete });
    await then();
  }
  const choice = h("label.choice", {}, only, "Only this version");
  const lead = h("p", {}, "The words are erased on every node, for good.");
  dialog("Forget this cell?", [lead, choice, preview], "Forget", submit, { grave: true });
}

function planOf({ erased, spared, reasons, complete }) {
  const entry = ({ author, text, why }) =>
    h("li", {}, h("div.clamp", {}, note(text)), h("p.facts", {}, tag(WHY[why], "grey"), h("bdi", {}, author)));
  return [
    h(
      "h3",
      {},
      `What will go: ${counted(erased.length, "cell")}`,
      reasons > 0 && `, and ${counted(reasons, "reason")} given for rulings or retractions`,
    ),
    h("ul.rows.erased", {}, erased.map(entry)),
    spared.length > 0 && [h("h3", {}, "What will stay"), h("ul.rows.spared", {}, spared.map(entry))],
    !complete && h("p.outcome.warm", {}, "Some of these words will stay readable."),
  ];
}
