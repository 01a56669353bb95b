// What an agent wrote, as it is shown: inert, in its own direction, and with its differences from another text marked.

import { h } from "./dom.js";

const CONTEXT = 160; // Characters kept on either side of a difference, in a long text.

// Control characters, and those that reorder a line, are shown by their code and do nothing.
const UNSAFE = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
export const visible = (text) =>
  text.replace(UNSAFE, (each) => `\\u${each.charCodeAt(0).toString(16).padStart(4, "0")}`);

const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/;

/** By the share of words, since a browser goes by the first letter, and notes often open with a Latin name. */
export function direction(text) {
  const words = text.split(/\s+/, 500).filter((word) => /\p{L}/u.test(word));
  return words.filter((word) => RIGHT_TO_LEFT.test(word)).length > 0.4 * words.length ? "rtl" : "ltr";
}

export const note = (text, shown) =>
  text ? h("bdi.note", { dir: direction(text) }, shown ?? visible(text)) : h("span.faint", {}, "(forgotten)");

export function quoted({ text }) {
  const points = [...text];
  return ["“", note(text, visible(points.slice(0, 60).join("")) + (points.length > 60 ? "…" : "")), "”"];
}

const unfolded = new Set(); // So that a run stays open when the item is drawn again.

/** Each has its `id`, `text` and `marks`, which are spans of code points. A long run that both have is folded. */
export function compared(own, other) {
  const points = [...own.text];
  const raw = (from, to) => points.slice(from, to).join("");
  const part = (from, to) => visible(raw(from, to));
  const run = (from, to) => {
    const start = from && from + CONTEXT,
      end = to < points.length ? to - CONTEXT : to;
    if (end - start <= CONTEXT || to - from === points.length || !other.text.includes(raw(start, end)))
      return part(from, to);
    const place = `${own.id} ${start}`;
    if (unfolded.has(place)) return part(from, to);
    const unfold = (event) => {
      unfolded.add(place);
      event.target.replaceWith(part(start, end));
    };
    const label = `${(end - start).toLocaleString()} characters in common`;
    return [part(from, start), h("button.fold", { type: "button", dir: "ltr", onclick: unfold }, label), part(end, to)];
  };
  const stops = [...own.marks, ...gaps(own, other)].sort((a, b) => a[0] - b[0] || a[1] - b[1]);
  const parts = stops.map(([from, to], number) => [
    run(stops[number - 1]?.[1] ?? 0, from),
    to > from && h("mark", {}, part(from, to)),
  ]);
  return note(own.text, [parts, run(stops.at(-1)?.[1] ?? 0, points.length)]);
}

/** Empty spans where the other text has a mark, so that the place of a missing word stays in view too. */
function gaps(own, other) {
  const [ours, theirs] = [own, other].map(({ text, marks }) => {
    const points = [...text];
    for (const [from, to] of marks) points.fill(null, from, to);
    return points;
  });
  const shared = [...ours.keys()].filter((at) => ours[at] && ours[at] !== " ");
  const found = new Set();
  let passed = 0;
  for (const point of theirs) {
    if (!point) found.add(shared[passed] ?? ours.length);
    else if (point !== " ") passed++;
  }
  return [...found].map((at) => [at, at]);
}
