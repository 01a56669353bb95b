// Authors' scores over time.

import { h, svg } from "./dom.js";
import { author } from "./parts.js";

const DASHES = ["none", "8 3", "2 3"];
const pens = new Map(); // By author, in the order first drawn, so that a later choice or author changes nobody's.

/** Hues step by the golden angle. Those that come out close differ in dash or in lightness. */
function styleOf(name) {
  if (!pens.has(name)) pens.set(name, pens.size);
  const number = pens.get(name);
  return {
    stroke: `oklch(${number % 2 ? 0.7 : 0.56} 0.14 ${(180 + 137.5 * number) % 360})`,
    "stroke-dasharray": DASHES[number % DASHES.length],
  };
}

export const penOf = (name) =>
  svg("svg.pen", { width: 24, height: 8, "aria-hidden": "true" }, svg("path", { d: "M0 4H24", style: styleOf(name) }));

export function chart(lines, more, floor, chosen, outer) {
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
  const paths = lines.map((line) =>
    svg(
      line.author === chosen ? "path.line.chosen" : "path.line",
      { d: steps(line), style: styleOf(line.author) },
      svg("title", {}, line.author),
    ),
  );
  // Authors with one score share a line, so pointing at a name picks its line out.
  const legend = (line, number) => {
    const point = (on) => () => paths[number].classList.toggle("pointed", on);
    const events = {
      onpointerenter: point(true),
      onpointerleave: point(false),
      onfocusin: point(true),
      onfocusout: point(false),
    };
    return h("span", events, penOf(line.author), author(line.author, line.distrusted ? null : line.score));
  };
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
      paths.toSorted((a, b) => a.matches(".chosen") - b.matches(".chosen")),
    ),
    h("figcaption.legend", {}, lines.map(legend), more && h("i.faint", {}, "the authors who moved most")),
  );
}
