// One item of the queue, laid out for a judge.

import { h } from "./dom.js";
import { author, cellLink, counted, idLink, labels, outdatedBy, tag, textOf, when } from "./parts.js";
import { compared, note } from "./text.js";

export const HINTS = {
  contradicts: [
    "contradiction",
    ({ dispute }) =>
      dispute.kind === "update"
        ? "The model reads the later as an update of the earlier"
        : "The model reads these as a contradiction",
  ],
  "conflicts-with": ["suspect", (item) => `${item.raised_by} says that these conflict`],
  doubtful: ["doubtful", () => "The model is unsure whether these contradict"],
  supersede: ["proposal", (item) => `${item.raised_by} proposes to replace a cell`],
  retract: ["proposal", (item) => `${item.raised_by} proposes to retract this cell`],
  inherited: ["inherited", () => "A cell depends on one that the other contradicts or replaces"],
  answers: ["answered?", () => "This problem may already be answered"],
  duplicate: ["duplicate", () => "The model reads these as duplicates"],
};
const ROLES = { supersede: "to be replaced", inherited: "dependent", answers: "the problem" };

export const cellsOf = ({ dispute, cell }) => (dispute ? [dispute.prior, dispute.new] : [cell]);

/** Why an update needs a judge, or what a clash by one author does meanwhile. */
function explained({ id, hint, links, dispute }, policy) {
  if (!["open", "suspect"].includes(dispute?.stage) || policy["contradiction.updates"] !== "replace") return null;
  const { prior, new: later, kind } = dispute;
  const alone = prior.author === later.author,
    objected = links.includes("conflicts-with");
  if (prior.outdated_by.some((each) => each.id === id)) {
    const why = alone && kind === "clash" ? "One author wrote both, and did not say that anything had changed. " : "";
    return `${why}Until you rule, the later outdates the earlier and answers questions.`;
  }
  if (dispute.stage === "suspect" && hint !== "supersede") return null;
  if (kind !== "update")
    return (
      alone && !objected && "One author wrote both, and they have no order in time, so neither outdates the other."
    );
  const reasons = [
    objected && "the two have been marked as in conflict",
    !alone && [
      prior.type === "constraint" && "the earlier is a constraint",
      prior.layer > 0 && "the earlier is promoted",
      prior.backers.filter((each) => each !== later.author).length > later.backers.length &&
        "the earlier has more backers",
      later.trust < policy["promotion.min_trust"] && "the later's author has low trust",
    ],
  ]
    .flat()
    .filter(Boolean);
  const because = reasons.length ? `, because ${new Intl.ListFormat("en").format(reasons)}` : "";
  return `This update is contested${because}. It outdates nothing unless you rule that it replaces the earlier.`;
}

export function heading(item, held, policy) {
  const { dispute, links } = item;
  const facts = [
    dispute?.kind,
    dispute?.confidence != null && `confidence ${dispute.confidence.toFixed(2)}`,
    dispute && !held && (dispute.paying ? `${dispute.paying} pays for now, in lost trust` : "nobody pays for now"),
    links.length > 0 && `already linked by ${links.join(", ")}`,
    dispute?.detector?.split("@")[0],
  ];
  const why = !held && explained(item, policy);
  return [
    h("h2", {}, h("bdi", {}, HINTS[item.hint][1](item))),
    h(
      "p.facts",
      {},
      facts.map((each) => each && h("bdi", {}, each)),
    ),
    why && h("p.why", {}, why),
  ];
}

/** Each side says which of the `verdicts` would fall on it. */
export function sides(item, verdicts) {
  // Such cells are not meant to be alike, so their differing words say nothing.
  const unlike = ["inherited", "answers"].includes(item.hint);
  const texts = cellsOf(item).map(({ id, text }) => ({ id, text, marks: (!unlike && item.marks[id]) || [] }));
  return h(
    "div.sides",
    {},
    cellsOf(item).map((cell, side) => {
      const name = item.dispute ? ["Earlier", "Later"][side] : "The cell";
      const falling = verdicts.filter((each) => item.dispute && !each.harmless && each.cell.id === cell.id);
      const sentence = item.dispute?.[side ? "new_sentence" : "prior_sentence"];
      const others = item.dispute?.[side ? "new_others" : "prior_others"];
      const backers =
        cell.backers.slice(0, 5).join(", ") + (cell.backers.length > 5 ? ` and ${cell.backers.length - 5} more` : "");
      return h(
        "article.card.side",
        { "data-falls": falling.map((each) => each.key).join(" ") },
        h(
          "p.facts",
          {},
          h("b", {}, name),
          cell.id === item.cell.id && ROLES[item.hint] && tag(ROLES[item.hint], "warm"),
          when(cell),
          h("span", {}, cell.type),
          labels({ ...cell, disputes: [] }),
          idLink(cell.id),
        ),
        sentence && h("p.sentence", {}, h("b", {}, "The sentence at issue: "), note(sentence)),
        h(
          "p.said",
          { tabindex: cell.text.length > 600 && 0, "data-key": item.id + name },
          cell.text ? compared(texts[side], texts.at(side - 1)) : textOf(cell),
        ),
        h(
          "p.facts",
          {},
          author(cell.author, cell.trust),
          others > 0 && h("span", {}, `${counted(others, "more author")} of these words`),
          h("bdi", {}, backers ? `backed by ${backers}` : "no backers"),
          cell.namespace !== "default" && h("bdi", {}, cell.namespace),
        ),
        cell.outdated && h("div", {}, outdatedBy(cell)),
        item.dispute &&
          verdicts.length > 0 &&
          h(
            "p.facts.falls",
            {},
            falling.length
              ? `${falling.map((each) => each.name).join(" or ")} goes against this cell`
              : "This cell stands",
          ),
      );
    }),
  );
}

export function context({ reason, through, dependents }) {
  const brief = (cell) =>
    h("li", {}, h("div.clamp", {}, cellLink(cell)), h("p.facts", {}, author(cell.author, cell.trust)));
  return [
    reason && [h("h3", {}, "The reason given"), h("p", {}, note(reason))],
    through && [h("h3", {}, "The cell that it depends on"), h("ul.rows", {}, brief(through))],
    dependents.length > 0 && [h("h3", {}, "Cells that depend on these"), h("ul.rows", {}, dependents.map(brief))],
  ];
}

export function record(hints) {
  const told = hints.map((each) => `${each.hint} ${each.matched.toLocaleString()} of ${counted(each.ruled, "ruling")}`);
  return told.length > 0 && h("p.faint.record", {}, `Hints that the judges bore out: ${told.join("; ")}.`);
}
