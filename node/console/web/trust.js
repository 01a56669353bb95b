// Each author's score over time, and the ledger behind one of them.

import * as api from "./api.js";
import { drawn, fill, h, latestOnly, svg } from "./dom.js";
import { age, author, button, cellLink, empty, words } from "./parts.js";

const PLOTTED = 7; // As many as there are colours.
const LISTED = 100;
const CAUSES = {
  confirmed: "Confirmed by",
  contradicted: "Contradicted by",
  outbacked: "Lost on backing to",
  ruled_wrong: "Ruled wrong against",
};

export function trustPage(address) {
  const chosen = new URLSearchParams(`author=${address}`).get("author");
  let limit = 50,
    listed = LISTED,
    found;
  const plot = h("div.plot"),
    rest = h("div");
  const element = h("div", {}, h("h1", {}, "Trust"), plot, rest);

  const ledgerOf = () => chosen && api.get("ledger", { author: chosen, limit });
  const load = latestOnly(
    () => Promise.all([api.get("trends"), api.get("policy"), ledgerOf()]),
    (answers) => {
      found = answers;
      draw();
    },
  );

  const drawPlot = drawn(plot, chart),
    drawRest = drawn(rest, (scores, floor, ledger) => {
      const more = (grow) =>
        button("Show more", () => {
          grow();
          return load();
        });
      return h(
        "div.columns.reversed",
        {},
        h(
          "div",
          {},
          h("h2", {}, "Authors"),
          h(
            "ul.authors",
            {},
            scores
              .slice(0, listed)
              .map(([name, score]) =>
                h(
                  "li",
                  {},
                  h(
                    "a",
                    { href: `#/trust/${encodeURIComponent(name)}`, "aria-current": name === chosen && "true" },
                    h("bdi", {}, name),
                    h(score < floor ? "span.meter.low" : "span.meter", { style: { "--share": `${100 * score}%` } }),
                    h("b", {}, score.toFixed(2)),
                  ),
                ),
              ),
          ),
          scores.length > listed && more(() => (listed += LISTED)),
        ),
        h(
          ledger ? "div.ledger" : "div",
          {},
          ledger
            ? [
                h("h2", {}, "The ledger of ", h("bdi", {}, ledger.author)),
                entries(ledger),
                ledger.total > limit && more(() => (limit += 100)),
              ]
            : [
                h("h2", {}, "Ledger"),
                h("p.faint", {}, "Choose an author to see each reward and penalty behind the score."),
              ],
        ),
      );
    });

  function draw() {
    const [trends, policy, ledger] = found,
      floor = policy["promotion.min_trust"];
    plot.hidden = !trends.length;
    if (!trends.length)
      return fill(
        rest,
        empty(
          "Nobody has written yet",
          "Each author starts at 0.50, with its first ",
          h("a", { href: "#/memory" }, "cell"),
          ".",
        ),
      );
    const moved = (trend) => (trend.author === chosen ? 1 : Math.abs(trend.score - 0.5));
    const lines = trends
      .filter((each) => each.points.length || each.author === chosen)
      .sort((a, b) => moved(b) - moved(a));
    const byName = (a, b) => a.author.localeCompare(b.author); // So that a colour does not change with the choice.
    drawPlot(lines.slice(0, PLOTTED).sort(byName), lines.length > PLOTTED, floor, chosen, plot.clientWidth);
    drawRest(
      trends.map((each) => [each.author, each.score]).sort((a, b) => a[1] - b[1]),
      floor,
      ledger,
      listed,
    );
  }

  new ResizeObserver(() => found && plot.isConnected && requestAnimationFrame(draw)).observe(plot);
  return { element, load };
}

function entries({ entries }) {
  if (!entries.length) return h("p.faint", {}, "Nobody has confirmed or contradicted this author yet.");
  const signed = (change) =>
    h(
      change < 0 ? "span.loss" : change > 0 ? "span.gain" : "span.faint",
      {},
      `${change < 0 ? "−" : "+"}${Math.abs(change).toFixed(2)}`,
    );
  const told = entries
    .toReversed()
    .map((entry) =>
      h(
        "li.entry",
        {},
        h("p", {}, signed(entry.change), h("span.faint", {}, `to ${entry.score.toFixed(2)}`)),
        h(
          "div",
          {},
          entry.cell && h("div.clamp", {}, cellLink({ id: entry.cell, text: entry.text })),
          h(
            "p.facts",
            {},
            h("span", {}, `${CAUSES[entry.cause]} `, author(entry.by)),
            entry.other && h("a", { href: `#/cell/${entry.other}` }, "their cell"),
            entry.limited_by && h("span", {}, `held back: ${words(entry.limited_by)}`),
            age(entry.at),
          ),
        ),
      ),
    );
  return h("ol.rows", {}, told);
}

function chart(lines, more, floor, chosen, outer) {
  if (!lines.length)
    return h("p.card.faint", {}, "No score has moved yet. Confirmations raise one, and lost disputes lower it.");
  const width = outer - 34,
    height = 240,
    left = 36,
    top = 8,
    bottom = height - 24,
    right = width - 6;
  const times = lines.flatMap((line) => line.points.map(([time]) => +new Date(time)));
  const scores = [0.5, floor, ...lines.flatMap((line) => line.points.map(([, score]) => score))];
  const [first, last] = times.length ? [Math.min(...times), Math.max(...times)] : [Date.now(), Date.now()];
  const margin = Math.max((last - first) * 0.06, 1000),
    start = first - margin,
    end = last + margin;
  const low = Math.max(0, Math.floor(10 * Math.min(...scores) - 0.5) / 10),
    high = Math.min(1, Math.ceil(10 * Math.max(...scores) + 0.5) / 10);
  const x = (time) => left + ((time - start) / (end - start)) * (right - left),
    y = (score) => bottom - ((score - low) / (high - low)) * (bottom - top);
  const label = (time) =>
    new Date(time).toLocaleString(undefined, end - start > 864e5 ? { dateStyle: "medium" } : { timeStyle: "medium" });
  const levels = Array.from({ length: Math.round(10 * (high - low)) + 1 }, (_, step) => low + step / 10);
  const steps = (line) =>
    `M${left} ${y(0.5)}${line.points.map(([time, score]) => `H${x(+new Date(time)).toFixed(1)}V${y(score).toFixed(1)}`).join("")}H${right}`;
  return h(
    "figure.card",
    {},
    svg(
      "svg",
      { width, height, role: "img", "aria-label": "Each author's trust over time" },
      levels.map((level) => [
        svg("path.grid", { d: `M${left} ${y(level)}H${right}` }),
        svg("text", { x: left - 8, y: y(level) + 4, "text-anchor": "end" }, level.toFixed(1)),
      ]),
      svg("path.floor", { d: `M${left} ${y(floor)}H${right}` }),
      svg("text", { x: left + 6, y: y(floor) + 15 }, "not trusted below this"),
      svg("text", { x: left, y: height - 4 }, label(start)),
      svg("text", { x: right, y: height - 4, "text-anchor": "end" }, label(end)),
      lines
        .map((line, number) =>
          svg(
            `path.line.c${number}${line.author === chosen ? ".chosen" : ""}`,
            { d: steps(line) },
            svg("title", {}, line.author),
          ),
        )
        .reverse(),
    ),
    h(
      "figcaption.legend",
      {},
      lines.map((line, number) => h(`span.c${number}`, {}, author(line.author))),
      more && h("i.faint", {}, "the authors who moved most"),
    ),
  );
}
