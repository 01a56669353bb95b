// Each author's score, and the ledger behind one of them.

import * as api from "./api.js";
import { chart, penOf } from "./chart.js";
import { showMore } from "./controls.js";
import { drawn, h, latestOnly } from "./dom.js";
import { age, author, cellLink, empty, tag } from "./parts.js";
import { note } from "./text.js";

const PLOTTED = 20;
const LISTED = 100;
const CAUSES = {
  confirmed: "Confirmed by",
  contradicted: "Contradicted by",
  contrarian: "Contradicted, with no backing,",
  outbacked: "Lost on backing to",
  ruled_wrong: "Ruled wrong against",
};
const LIMITS = {
  once_per_cell: "a cell is penalised only once",
  tie_limit: "an author pays for only so many equally backed disputes",
  influence_limit: "one author can move another's score only so far",
  unwitnessed: "too few nodes have seen the dispute for it to make this author untrusted",
  end_of_scale: "a score stays between 0 and 1",
};

export function trustPage(address) {
  let chosen,
    limit,
    arriving, // At a ledger, which is then brought into view.
    listed = LISTED,
    found;
  const plot = h("div.plot"),
    authors = h("div"),
    account = h("div.ledger"),
    nobody = empty(
      "Nobody has written yet",
      "Each author starts at 0.50, with its first ",
      h("a", { href: "#/memory" }, "cell"),
      ".",
    );
  const scores = h(
    "div",
    { hidden: true },
    h(
      "p.lead",
      {},
      "An author's score starts at 0.50, rises when others confirm its cells, and falls when it loses a dispute. A cell that goes out of date costs nothing.",
    ),
    plot,
    h("div.columns.reversed", {}, authors, account),
  );
  nobody.hidden = true;
  const element = h("div", {}, h("h1", {}, "Trust"), nobody, scores);

  function go(to) {
    chosen = new URLSearchParams(`author=${to}`).get("author");
    [limit, arriving] = [50, Boolean(chosen)];
  }
  go(address);

  const ledgerOf = () => chosen && api.get("ledger", { author: chosen, limit });
  const load = latestOnly(
    () => Promise.all([api.get("trends"), api.get("policy"), ledgerOf()]),
    (answers) => {
      found = answers;
      draw();
      if (arriving) requestAnimationFrame(reveal);
      arriving = false;
    },
  );
  // The list scrolls by itself, and is short enough for both to fit.
  const reveal = () =>
    [account.querySelector("li, p"), authors.querySelector("[aria-current]")].forEach((each) =>
      each?.scrollIntoView({ block: "nearest" }),
    );
  const more = (grow) =>
    showMore(() => {
      grow();
      return load();
    });

  const drawPlot = drawn(plot, chart);
  const drawAuthors = drawn(authors, (all, floor, current, plotted) => {
    const entry = ({ author: name, score, distrusted }) =>
      h(
        "a",
        { href: `#/trust/${encodeURIComponent(name)}`, "aria-current": name === current && "true" },
        h("span", {}, plotted.includes(name) && penOf(name), h("bdi", {}, name)),
        distrusted
          ? tag("distrusted", "warm")
          : h(score < floor ? "span.meter.low" : "span.meter", { style: { "--share": `${100 * score}%` } }),
        h("b", {}, distrusted ? "–" : score.toFixed(2)),
      );
    return [
      h("h2", {}, "Authors"),
      h(
        "ul.authors",
        { "data-key": "authors" },
        all.slice(0, listed).map((each) => h("li", {}, entry(each))),
      ),
      all.length > listed && more(() => (listed += LISTED)),
    ];
  });
  const drawLedger = drawn(account, (ledger) =>
    ledger
      ? [
          h(
            "h2",
            {},
            "The ledger of ",
            h("bdi", {}, ledger.author),
            ledger.distrusted && [" ", tag("distrusted", "warm")],
          ),
          entries(ledger),
          ledger.total > limit && more(() => (limit += 100)),
        ]
      : [h("h2", {}, "Ledger"), h("p.faint", {}, "Choose an author to see each reward and penalty behind the score.")],
  );

  function draw() {
    const [trends, policy, ledger] = found,
      floor = policy["promotion.min_trust"],
      current = ledger?.author;
    [nobody.hidden, scores.hidden] = [trends.length > 0, !trends.length];
    if (!trends.length) return;
    const moved = trends.filter((each) => each.points.length);
    const most = moved.toSorted((a, b) => Math.abs(b.score - 0.5) - Math.abs(a.score - 0.5)).slice(0, PLOTTED);
    const lines = trends.filter((each) => most.includes(each) || each.author === current);
    drawPlot(lines, moved.length > PLOTTED, floor, current, plot.clientWidth);
    const lowestFirst = trends.toSorted((a, b) => !a.distrusted - !b.distrusted || a.score - b.score);
    drawAuthors(
      lowestFirst,
      floor,
      current,
      lines.map((each) => each.author),
      listed,
    );
    drawLedger(ledger);
  }

  new ResizeObserver(() => found && plot.isConnected && requestAnimationFrame(draw)).observe(plot);
  return { element, load, go };
}

/** Newest first. A distrust takes entries away, and so is told among them. */
function entries({ author: owner, entries, distrusts }) {
  const rows = entries.map((each) => [new Date(each.ruled_at ?? each.at), entry(each)]).reverse();
  for (const { author: name, at } of distrusts) {
    const says =
      name === owner
        ? "Distrusted by an admin: nothing that it has signed counts."
        : [author(name), " was distrusted, so its confirmations no longer count."];
    const later = rows.findLastIndex(([time]) => time > new Date(at));
    const told = h("li.entry", {}, h("p"), h("div", {}, h("p", {}, says), h("p.facts", {}, age(at))));
    rows.splice(later + 1, 0, [new Date(at), told]);
  }
  if (!rows.length) return h("p.faint", {}, "Nobody has confirmed or contradicted this author yet.");
  return h(
    "ol.rows",
    {},
    rows.map(([, told]) => told),
  );
}

function entry({ change, score, cell, text, cause, by, other, reason, limited_by, at, ruled_at }) {
  const tone = change < 0 ? "loss" : change > 0 ? "gain" : "faint";
  return h(
    "li.entry",
    {},
    h(
      "p",
      {},
      h(`span.${tone}`, {}, `${change < 0 ? "−" : "+"}${Math.abs(change).toFixed(2)}`),
      h("span.faint", {}, `to ${score.toFixed(2)}`),
    ),
    h(
      "div",
      {},
      cell && h("div.clamp", {}, cellLink({ id: cell, text })),
      h(
        "p.facts",
        {},
        h("span", {}, `${CAUSES[cause]} `, author(by)),
        other && h("a", { href: `#/cell/${other}` }, "their cell"),
        age(ruled_at ?? at),
      ),
      cause === "contrarian" &&
        h(
          "p.faint",
          {},
          "With equal backing the earlier author usually pays. This author pays instead, because it keeps contradicting others and nobody backs it.",
        ),
      reason && h("p.faint", {}, "The judge's reason: ", note(reason)),
      limited_by && h("p.faint", {}, `Some or all of this was held back, because ${LIMITS[limited_by]}.`),
    ),
  );
}
