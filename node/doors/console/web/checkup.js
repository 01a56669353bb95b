// The question box, the claim box, the sweep, and the lists of what needs care.

import * as api from "./api.js";
import { act, button, toast } from "./controls.js";
import { drawn, fieldsOf, fill, h, latestOnly } from "./dom.js";
import {
  against,
  age,
  asItStood,
  cellLink,
  choices,
  counted,
  field,
  instant,
  outdatedBy,
  outdatedTag,
  row,
  sentence,
  tag,
  timeField,
  words,
} from "./parts.js";
import { direction, note, quoted } from "./text.js";

const OUTCOMES = {
  answer: ["good", "Answer: these cells bear on it"],
  conflict: ["warm", "Conflict: neither side is the answer"],
  unknown: ["grey", "Unknown"],
  supports: ["good", "The memory supports this"],
  contradicts: ["warm", "The memory contradicts this"],
  retracted: ["warm", "The memory said this, and has since changed it or taken it back"],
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

const QUICK_MS = 1000;
const POLICIES = [
  ["refuse-on-conflict", "any current cell"],
  ["provenance", "verified cells"],
  ["strict", "verified, recent and trusted"],
  ["cross-checked", "said by two authors"],
];

export function checkupPage() {
  const sweepState = h("div"),
    asOf = h("p.faint"),
    lists = h("div", {}, h("p.faint", {}, "Reading every cell…"));
  const drawSweep = drawn(sweepState, sweepOf);
  const drawLists = drawn(lists, (checkup, audit) => [
    listsOf(checkup, loadLists),
    listsOf(audit, loadLists, "Every label agrees with the evidence."),
  ]);
  let fetching = false,
    slow = false;

  // These read the whole store. Where that is slow, they are fetched when asked for and not at every change.
  const fetchLists = latestOnly(
    async (checkup) => [await (checkup ?? api.get("checkup")), await api.get("audit")],
    (found) => {
      drawLists(...found);
      fill(asOf);
    },
  );
  async function loadLists(checkup) {
    const started = performance.now();
    fetching = true;
    await fetchLists(checkup).finally(() => (fetching = false));
    slow = performance.now() - started > QUICK_MS;
  }

  async function load() {
    if (slow) fill(asOf, "The memory has changed since these lists were made.");
    else if (!fetching) loadLists().catch(() => {}); // The frame says if the node is unreachable.
    await Promise.all(boxes.map((each) => each.again()));
  }

  async function sweep() {
    const scan = await api.post("scan");
    toast(scan.warnings.map(sentence).join(" ") || `The sweep nominated ${counted(scan.nominations.length, "pair")}.`);
    await loadLists(scan);
  }

  const boxes = [
    box("Ask a question", "question", "When does the rota change?", "Ask", "ask", [
      field("Answer from", choices("policy", POLICIES)),
      timeField("As of", "as_of"),
    ]),
    box("Check a claim", "claim", "Backups are kept for a year.", "Check", "check"),
  ];
  const element = h(
    "div",
    {},
    h("h1", {}, "Checkup"),
    h(
      "div.halves",
      {},
      boxes.map((each) => each.element),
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
      asOf,
      lists,
    ),
  );
  return {
    element,
    load,
    pulse: (pulse) => drawSweep(pulse.sweep, pulse.sweeping, Boolean(pulse.status.detector)),
  };
}

/**
 * What was last asked is kept with the page's place in the history, and asked again when the memory changes. An answer
 * goes as soon as the form no longer says what was asked.
 */
function box(title, name, example, verb, path, more) {
  const result = h("div", { "aria-live": "polite" });
  const draw = drawn(result, (answer, asOf) => {
    if (answer?.problem) return h("p.problem", { role: "alert" }, sentence(answer.problem));
    return answer && (answer.cells ? [asItStood(asOf), receipts(answer)] : h("p.faint.loading", {}, "Looking…"));
  });
  let asked = history.state?.[path];
  const again = latestOnly(
    async () =>
      asked && api.post(path, { ...asked, as_of: instant(asked.as_of) }).catch((error) => ({ problem: error.message })),
    (answer) => draw(answer, asked?.as_of),
  );
  function ask(fields) {
    if (fields || asked) history.replaceState({ ...history.state, [path]: (asked = fields) }, "");
    draw(fields && {});
    again();
  }
  const onsubmit = (event) => {
    event.preventDefault();
    ask(fieldsOf(form));
  };
  const input = h("input", { name, required: true, placeholder: example, "aria-label": title, autocomplete: "off" });
  const form = h(
    "form",
    { onsubmit, oninput: () => ask(undefined) },
    h("div.inline", {}, input, h("button.main", {}, verb)),
    h("div.fields", {}, field("Namespace", h("input", { name: "namespace", placeholder: "all" })), more),
  );
  for (const [key, value] of Object.entries(asked ?? {})) form.elements.namedItem(key).value = value;
  input.dir = direction(input.value);
  return { element: h("section.card", {}, h("h2", {}, title), form, result), again };
}

function receipts({ outcome, verdict, cells, earlier = [], near = [], disagreements = [], dropped = [], warnings }) {
  const [tone, heading] = OUTCOMES[outcome ?? verdict];
  const stance = (cell) => cell.stance && h("p.facts", {}, tag(cell.stance, OUTCOMES[cell.stance][0]));
  const known = [...cells, ...cells.flatMap((cell) => cell.disputes.map((each) => each.other))];
  const opponents = ({ id }) =>
    disagreements
      .filter(({ one, other }) => id === one || id === other)
      .map(({ one, other, dispute, kind }) => {
        const opponent = known.find((each) => each.id === (id === one ? other : one));
        return against(dispute, opponent ?? { text: "another cell" }, kind);
      });
  // A cell that is shown apart has its reason beside it, and is not listed again as dropped.
  const reasonFor = ({ id }) =>
    dropped
      .filter((each) => each.id === id)
      .map((each) => h("p.facts", {}, tag(`dropped: ${words(each.reason)}`, "grey")));
  const apart = (name, title, some, more) =>
    some.length > 0 &&
    h(
      `section.apart.${name}`,
      { "aria-label": title },
      h("h3", {}, title),
      h(
        "ul.rows",
        {},
        some.map((cell) => row(cell, more?.(cell))),
      ),
    );
  const others = dropped.filter(({ id }) => ![...earlier, ...near].some((cell) => cell.id === id));
  return [
    h(`p.outcome.${tone}`, {}, heading),
    h(
      "ul.rows",
      {},
      cells.map((cell) => row(cell, stance(cell), opponents(cell))),
    ),
    warnings.map((warning) => h("p.faint", {}, sentence(warning))),
    apart("earlier", "Earlier, and now out of date", earlier),
    apart("near", "The nearest cells, which are not an answer", near, reasonFor),
    others.length > 0 && [
      h("h3", {}, "Dropped"),
      h(
        "ul.rows",
        {},
        others.map((each) =>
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
  const figures = {
    nominated: "sent to review",
    judged: "judged now",
    already_linked: "already linked",
    already_raised: "already raised in review",
    archived: "with a withdrawn cell",
    judged_before: "judged by an earlier sweep",
  };
  return [
    running && h("progress", { "aria-label": "Pairs judged", max: sweep.max_pairs, value: sweep.judged }),
    h(
      "ul.figures",
      {},
      Object.entries(figures).map(([name, says]) => h("li", {}, h("b", {}, sweep[name].toLocaleString()), says)),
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

function listsOf({ totals, findings }, reload, nothing = "Nothing is stale, unreasoned, an island or crowded.") {
  const kinds = Object.keys(totals).filter((kind) => totals[kind]);
  if (!kinds.length) return h("p.faint", {}, nothing);
  return kinds.map((kind) => {
    const some = findings.filter((each) => each.kind === kind);
    return h(
      "details.list",
      { "data-key": kind },
      h("summary", {}, LISTS[kind][0], h("span.count", {}, totals[kind].toLocaleString())),
      h(
        "ul.rows",
        {},
        some.map((each) => finding(each, reload)),
      ),
      some.length < totals[kind] && h("p.faint", {}, `These are the first ${some.length}.`),
    );
  });
}

function finding({ kind, id, why, cells, triage, terms }, reload) {
  const mark = (undo) => api.post(`findings/${id}/keep`, { finding: kind, undo });
  const keep = async () => {
    await mark(false);
    item.closest("details").querySelector("summary").focus({ preventScroll: true });
    item.hidden = true;
    toast(["Kept: ", quoted(kind === "crowded" ? { text: terms.join(", ") } : cells[0])], {
      undo: act(async () => {
        await mark(true);
        item.hidden = false;
        toast("Undone.");
        await reload();
      }),
    });
    await reload();
  };
  const marked = (cell) => [cell.outdated && [outdatedTag(cell), " "], cellLink(cell)];
  const item = h(
    "li.finding",
    {},
    h(
      "div",
      {},
      kind === "crowded"
        ? h("b", {}, note(terms.join(", ")))
        : [h("div.clamp", {}, marked(cells[0])), outdatedBy(cells[0])],
      !["island", "unreasoned"].includes(kind) &&
        h(
          "p.facts",
          {},
          triage && tag(triage, triage === "contradicted" ? "warm" : "grey"),
          h("bdi", {}, sentence(why)),
        ),
      cells.slice(kind === "crowded" ? 0 : 1).map((cell) => h("div.clamp.evidence", {}, marked(cell))),
    ),
    LISTS[kind][1] && button(LISTS[kind][1], keep),
  );
  return item;
}
