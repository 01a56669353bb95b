// The question box, the claim box, the sweep, and the lists of what needs care.

import * as api from "./api.js";
import { drawn, fieldsOf, fill, h } from "./dom.js";
import {
  act,
  age,
  button,
  cellLink,
  choices,
  counted,
  field,
  note,
  row,
  same,
  sentence,
  tag,
  toast,
  words,
} from "./parts.js";

const OUTCOMES = {
  answer: ["good", "Answer"],
  conflict: ["warm", "Conflict: neither side is the answer"],
  unknown: ["grey", "Unknown"],
  supports: ["good", "The memory supports this"],
  contradicts: ["warm", "The memory contradicts this"],
  retracted: ["warm", "The memory said this, and took it back"],
  silent: ["grey", "The memory is silent on this"],
};
const LISTS = {
  stale: ["Stale cells", "Still true"],
  unreasoned: ["Decisions without a reason", "Keep"],
  island: ["Islands, with no link or tag", "Keep"],
  crowded: ["Crowded subjects", "Keep"],
  weakly_verified: ["Confirmed only by authors who are not trusted"],
  outbacked: ["Contradicted by a later, better-backed cell"],
  withdrawn_elsewhere: ["Withdrawn by another author"],
  unfounded: ["Depending on a withdrawn cell"],
  consent_differs: ["Written without consent by another author"],
  from_the_future: ["Dated in the future"],
};

let lastLists; // Shown until the new ones come.

export function checkupPage() {
  const sweepState = h("div"),
    lists = h("div", {}, h("p.faint", {}, "Reading every cell…"));
  const drawSweep = drawn(sweepState, sweepOf);
  const drawLists = drawn(lists, (checkup, audit) => [
    listsOf(checkup),
    listsOf(audit, "Every label agrees with the evidence."),
  ]);
  let loaded = false;
  if (lastLists) drawLists(...lastLists);

  // These read the whole store, so they are fetched on coming here and when asked for, and not at every change.
  async function loadLists(checkup = api.get("checkup")) {
    loaded = true;
    try {
      drawLists(...(lastLists = [await checkup, await api.get("audit")]));
    } catch (error) {
      loaded = false;
      throw error;
    }
  }

  async function sweep() {
    const scan = await api.post("scan");
    toast(scan.warnings.map(sentence).join(" ") || `The sweep nominated ${counted(scan.nominations.length, "pair")}.`);
    await loadLists(scan);
  }

  const policy = field(
    "Policy",
    choices("policy", same(["refuse-on-conflict", "provenance", "strict", "cross-checked"])),
  );
  const element = h(
    "div",
    {},
    h("h1", {}, "Checkup"),
    h(
      "div.halves",
      {},
      box("Ask a question", "question", "Which database does billing use?", "Ask", "ask", policy),
      box("Check a claim", "claim", "Backups run nightly.", "Check", "check"),
    ),
    h(
      "section.card",
      {},
      h("div.heading", {}, h("h2", {}, "Sweep"), button("Sweep now", sweep)),
      h("p.faint", {}, "A second look for hidden conflicts, duplicates and problems that are already answered."),
      sweepState,
    ),
    h(
      "section.card",
      {},
      h(
        "div.heading",
        {},
        h("h2", {}, "What needs care"),
        button("Look again", () => loadLists()),
      ),
      lists,
    ),
  );
  return {
    element,
    load: () => void (loaded || loadLists()),
    pulse: (pulse) => drawSweep(pulse.sweep, pulse.sweeping, Boolean(pulse.status.detector)),
  };
}

function box(title, name, example, verb, path, more) {
  const result = h("div", { "aria-live": "polite" });
  const submit = async (event) => fill(result, receipts(await api.post(path, fieldsOf(event.target))));
  return h(
    "section.card",
    {},
    h("h2", {}, title),
    h(
      "form",
      { onsubmit: act(submit) },
      h(
        "div.inline",
        {},
        h("input", { name, required: true, placeholder: example, "aria-label": title, autocomplete: "off" }),
        h("button.main", {}, verb),
      ),
      h("div.fields", {}, field("Namespace", h("input", { name: "namespace", placeholder: "all" })), more),
    ),
    result,
  );
}

function receipts({ outcome, verdict, cells, dropped = [], warnings }) {
  const [tone, heading] = OUTCOMES[outcome ?? verdict];
  const stance = (cell) => cell.stance && h("p.facts", {}, tag(cell.stance, OUTCOMES[cell.stance][0]));
  return [
    h(`p.outcome.${tone}`, {}, heading),
    h(
      "ul.rows",
      {},
      cells.map((cell) => row(cell, stance(cell))),
    ),
    warnings.map((warning) => h("p.faint", {}, sentence(warning))),
    dropped.length > 0 && [
      h("h3", {}, "Dropped"),
      h(
        "ul.rows",
        {},
        dropped.map((each) =>
          h(
            "li",
            {},
            h(
              "div.clamp",
              {},
              tag(words(each.reason), "grey"),
              " ",
              cellLink({ ...each, text: each.text ?? "(not shown)" }),
            ),
          ),
        ),
      ),
    ],
  ];
}

function sweepOf(sweep, running, detecting) {
  if (!detecting) return h("p", {}, "Detection is off on this node, so it cannot sweep.");
  if (!sweep) return running ? h("progress", { "aria-label": "Sweeping" }) : h("p", {}, "This node has not swept yet.");
  const figures = ["nominated", "judged", "already_linked", "already_raised", "archived", "judged_before"];
  return [
    running && h("progress", { "aria-label": "Pairs judged", max: sweep.max_pairs, value: sweep.judged }),
    h(
      "ul.figures",
      {},
      figures.map((name) => h("li", {}, h("b", {}, sweep[name].toLocaleString()), words(name))),
    ),
    h(
      "p.facts",
      {},
      h("span", {}, `Pairs among ${counted(sweep.cells, "cell")}`),
      running ? "sweeping…" : age(sweep.at),
      !running && !sweep.complete && h("span", {}, "Some cells are left: sweep again to go on."),
      sweep.nominated > 0 && h("a", { href: "#/review" }, "Review what it found"),
    ),
  ];
}

function listsOf({ totals, findings }, nothing = "Nothing is stale, unreasoned, an island or crowded.") {
  const kinds = Object.keys(totals).filter((kind) => totals[kind]);
  if (!kinds.length) return h("p.faint", {}, nothing);
  return kinds.map((kind) => {
    const some = findings.filter((each) => each.kind === kind);
    return h(
      "details.list",
      { "data-key": kind },
      h("summary", {}, LISTS[kind][0], h("span.count", {}, totals[kind].toLocaleString())),
      h("ul.rows", {}, some.map(finding)),
      some.length < totals[kind] && h("p.faint", {}, `These are the first ${some.length}.`),
    );
  });
}

function finding({ kind, id, why, cells, triage, terms }) {
  const mark = (undo) => api.post(`findings/${id}/keep`, { finding: kind, undo });
  const keep = async () => {
    await mark(false);
    item.hidden = true;
    toast("Kept.", {
      undo: act(async () => {
        await mark(true);
        item.hidden = false;
        toast("Undone.");
      }),
    });
  };
  const item = h(
    "li.finding",
    {},
    h(
      "div",
      {},
      kind === "crowded" ? h("b", {}, note(terms.join(", "))) : h("div.clamp", {}, cellLink(cells[0])),
      !["island", "unreasoned"].includes(kind) &&
        h(
          "p.facts",
          {},
          triage && tag(triage, triage === "contradicted" ? "warm" : "grey"),
          h("bdi", {}, sentence(why)),
        ),
      cells.slice(kind === "crowded" ? 0 : 1).map((cell) => h("div.clamp.evidence", {}, cellLink(cell))),
    ),
    LISTS[kind][1] && button(LISTS[kind][1], keep),
  );
  return item;
}
