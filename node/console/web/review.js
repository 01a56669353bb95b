// The review queue: two cells side by side, and a key for each verdict.

import * as api from "./api.js";
import { drawn, h, latestOnly } from "./dom.js";
import {
  act,
  age,
  author,
  button,
  cellLink,
  counted,
  dialog,
  empty,
  idLink,
  labels,
  note,
  tag,
  toast,
} from "./parts.js";

const PAGE = 50;
const SETTLING_MS = 600; // A key pressed just as another judge's ruling changes the item was not meant for the new one.
const HINTS = {
  contradicts: ["contradiction", () => "The model reads these as a contradiction"],
  "conflicts-with": ["suspect", (item) => `${item.raised_by} says that these conflict`],
  doubtful: ["doubtful", () => "The model is unsure whether these contradict"],
  supersede: ["proposal", (item) => `${item.raised_by} proposes to replace the outlined cell`],
  retract: ["proposal", (item) => `${item.raised_by} proposes to retract this cell`],
  inherited: ["inherited", () => "The outlined cell depends on one that the other contradicts or replaces"],
  answers: ["answered?", () => "This problem may already be answered"],
  duplicate: ["duplicate", () => "The model reads these as duplicates"],
};

const undoes = []; // It outlives the page, so a ruling can be undone after a look at one of its cells.

export function reviewPage(wanted) {
  let queue = { items: [], total: 0, hints: [] },
    limit = PAGE;
  let currentId = wanted,
    place = 0,
    flipped = false,
    changedAt = 0,
    ruling = false;
  const current = () => queue.items.find((item) => item.id === currentId);

  const list = h("aside.queue", { "aria-label": "The queue" }),
    detail = h("section.case"),
    body = h("div.review", {}, detail, list);
  const drawList = drawn(list, listOf),
    drawDetail = drawn(detail, caseOf);

  function draw() {
    body.classList.toggle("is-empty", !queue.total);
    drawList(queue, currentId);
    drawDetail(current() ?? null, flipped, undoes.length, queue.hints);
  }

  function select(id) {
    if (id !== currentId) flipped = false;
    currentId = id;
    place = Math.max(
      0,
      queue.items.findIndex((item) => item.id === id),
    );
    draw();
  }

  const load = latestOnly(
    () => api.get("review", { limit }),
    (answer) => {
      if (current() && !ruling && !answer.items.some((item) => item.id === currentId)) {
        changedAt = performance.now();
        toast("That item has been settled elsewhere, or has moved down the queue.");
      }
      queue = answer;
      select(current()?.id ?? queue.items[Math.min(place, queue.items.length - 1)]?.id);
    },
  );

  async function settle(said, work, undo) {
    if (ruling || performance.now() - changedAt < SETTLING_MS) return;
    const id = currentId;
    ruling = true;
    try {
      const done = await work();
      if (undo) undoes.push({ id, undo: () => undo(done) });
      toast(said, { undo: undo && undoLast });
      await load();
    } finally {
      ruling = false;
    }
  }

  const undoLast = act(async () => {
    const last = undoes.at(-1);
    if (!last || ruling) return;
    await last.undo();
    undoes.pop();
    toast("Undone.");
    await load();
    if (queue.items.some((item) => item.id === last.id)) select(last.id);
  });

  /** Each is [key, name, what it would do, handler]. */
  function verdicts(item) {
    if (!item.dispute) {
      const keep = (undo) => api.post(`findings/${item.id}/keep`, { finding: "retraction", undo });
      const retract = () => settle("Retracted.", () => api.post(`cells/${item.id}/retract`));
      const ask = () =>
        dialog("Retract this cell?", h("p", {}, "It stays readable, and this cannot be undone."), "Retract", retract, {
          grave: true,
        });
      return [
        ["y", "Retract", "take the cell back", ask],
        [
          "d",
          "Dismiss",
          "the cell stays",
          () =>
            settle(
              "Kept.",
              () => keep(false),
              () => keep(true),
            ),
        ],
      ];
    }
    const { prior, new: later } = item.dispute;
    const rule = (verdict, wrong) => api.post(`disputes/${item.id}/resolve`, { verdict, wrong });
    const ruled = (said, verdict, wrong) => () =>
      settle(
        said,
        () => rule(verdict, wrong),
        () => rule("reopen"),
      );
    const loser = (verdict) => ((item.against[verdict] === prior.id) !== flipped ? prior : later);
    const name = (cell) => (cell === prior ? "earlier" : "later");
    const link = () =>
      api.post("links", {
        source: item.cell.id === prior.id ? later.id : prior.id,
        verb: "answers",
        target: item.cell.id,
      });
    return [
      item.hint === "answers" && [
        "a",
        "Answers it",
        "the problem is closed",
        () => settle("Closed the problem.", link, (made) => api.remove(`links/${made.id}`)),
      ],
      [
        "c",
        "Conflict",
        `the ${name(loser("conflict"))} is wrong, and its author pays`,
        ruled("Ruled a conflict.", "conflict", loser("conflict").id),
      ],
      [
        "r",
        "Replaces",
        `the ${name(loser("replaces"))} is archived, and nobody pays`,
        ruled("Archived.", "replaces", loser("replaces").id),
      ],
      ["d", "Dismiss", "both stand, and nobody pays", ruled("Dismissed.", "dismiss")],
    ].filter(Boolean);
  }

  function flip() {
    flipped = !flipped;
    draw();
  }

  function caseOf(item) {
    if (!item) {
      const next = [
        "Disputes appear here as agents write. A ",
        h("a", { href: "#/checkup" }, "sweep"),
        " looks for hidden ones.",
      ];
      return [
        empty("Nothing to review", next),
        h("p.keys", {}, undoes.length > 0 && hotkey("u", "Undo", undoLast)),
        record(queue.hints),
      ];
    }
    const { dispute } = item;
    // These two cells are not meant to be alike, so their differing words say nothing.
    const marks = (words) => (["inherited", "answers"].includes(item.hint) ? [] : words);
    const doubted = (cell) => ["inherited", "supersede", "answers"].includes(item.hint) && cell.id === item.cell.id;
    const found = dispute?.confidence != null && `confidence ${dispute.confidence.toFixed(2)}`;
    const paying = dispute && (dispute.paying ? `${dispute.paying} pays for now` : "nobody pays for now");
    return [
      h("h2", {}, h("bdi", {}, HINTS[item.hint][1](item))),
      h(
        "p.facts",
        {},
        [found, paying, item.links.length > 0 && `already linked by ${item.links.join(", ")}`].map(
          (each) => each && h("bdi", {}, each),
        ),
        dispute?.detector && h("bdi", {}, dispute.detector.split("@")[0]),
      ),
      h(
        "div.sides",
        {},
        dispute
          ? [
              side("Earlier", dispute.prior, marks(dispute.prior_words), doubted(dispute.prior)),
              side("Later", dispute.new, marks(dispute.new_words), doubted(dispute.new)),
            ]
          : side("The cell", item.cell, []),
      ),
      h(
        "div.verdicts",
        {},
        verdicts(item).map(([key, name, effect, handler]) =>
          h(
            "button",
            { type: "button", "data-key": key, "aria-keyshortcuts": key, onclick: act(handler) },
            h("b", {}, h("kbd", {}, key), name),
            h("span", {}, effect),
          ),
        ),
      ),
      h(
        "p.keys",
        {},
        dispute && hotkey("x", "Rule against the other cell", flip),
        undoes.length > 0 && hotkey("u", "Undo", undoLast),
        hotkey("j", "Next", () => step(1)),
        hotkey("k", "Previous", () => step(-1)),
      ),
      item.reason && [h("h3", {}, "The reason given"), h("p", {}, note(item.reason))],
      item.through && [h("h3", {}, "The cell that it depends on"), h("ul.rows", {}, brief(item.through))],
      item.dependents.length > 0 && [
        h("h3", {}, "Cells that depend on these"),
        h("ul.rows", {}, item.dependents.map(brief)),
      ],
      record(queue.hints),
    ];
  }

  function listOf({ items, total }) {
    const more = () => {
      limit += PAGE;
      return load();
    };
    const choose = (item) => () => {
      select(item.id);
      detail.scrollIntoView({ block: "nearest" });
    };
    return (
      total > 0 && [
        h("h2", {}, `${total.toLocaleString()} waiting`),
        h(
          "ol",
          {},
          items.map((item) =>
            h(
              "li",
              {},
              h(
                "button",
                {
                  type: "button",
                  "data-key": item.id,
                  "aria-current": item.id === currentId && "true",
                  onclick: choose(item),
                },
                h("span.clamp", {}, note(item.cell.text.slice(0, 300))),
                h(
                  "span.facts",
                  {},
                  tag(HINTS[item.hint][0], item.hint === "contradicts" ? "warm" : "grey"),
                  item.dispute?.confidence != null && item.dispute.confidence.toFixed(2),
                ),
              ),
            ),
          ),
        ),
        items.length < total && button("Show more", more),
      ]
    );
  }

  function step(by) {
    select(queue.items[Math.min(Math.max(place + by, 0), queue.items.length - 1)]?.id);
    const chosen = list.querySelector("[aria-current]");
    if (chosen) list.scrollTop = chosen.offsetTop - list.clientHeight / 2;
    if (place === queue.items.length - 1 && place < queue.total - 1) {
      limit += PAGE;
      load();
    }
  }

  function key(event) {
    const verdict = current() && verdicts(current()).find(([letter]) => letter === event.key);
    const moves = { j: () => step(1), k: () => step(-1) };
    const handler =
      moves[event.key] ?? (!event.repeat && (verdict ? act(verdict[3]) : { x: flip, u: undoLast }[event.key]));
    if (handler) handler();
    return Boolean(handler);
  }

  return { element: h("div", {}, h("h1", {}, "Review"), body), load, key };
}

const hotkey = (key, label, onclick) =>
  h("button.quiet", { type: "button", "data-key": key, "aria-keyshortcuts": key, onclick }, h("kbd", {}, key), label);
const brief = (cell) =>
  h("li", {}, h("div.clamp", {}, cellLink(cell)), h("p.facts", {}, author(cell.author, cell.trust)));

function side(heading, cell, marked, doubted) {
  const backers =
    cell.backers.slice(0, 5).join(", ") + (cell.backers.length > 5 ? ` and ${cell.backers.length - 5} more` : "");
  return h(
    doubted ? "article.card.side.doubted" : "article.card.side",
    {},
    h(
      "p.facts",
      {},
      h("b", {}, heading),
      age(cell.written_at),
      h("span", {}, cell.type),
      labels({ ...cell, disputes: [] }),
      idLink(cell.id),
    ),
    h("p.said", { tabindex: cell.text.length > 600 && 0 }, note(cell.text, marked)),
    h(
      "p.facts",
      {},
      author(cell.author, cell.trust),
      h("bdi", {}, backers ? `backed by ${backers}` : "no backers"),
      cell.namespace !== "default" && h("bdi", {}, cell.namespace),
    ),
  );
}

function record(hints) {
  const told = hints.map((each) => `${each.hint} ${each.matched.toLocaleString()} of ${counted(each.ruled, "ruling")}`);
  return told.length > 0 && h("p.faint.record", {}, `Hints that the judges bore out: ${told.join("; ")}.`);
}
