// What several pages show in the same way.

import { fill, h } from "./dom.js";

export const TYPES = [
  "fact",
  "decision",
  "constraint",
  "risk",
  "pattern",
  "lesson",
  "preference",
  "context",
  "task",
  "problem",
  "resolution",
];

export const short = (id) => id.slice(0, 8);
export const words = (name) => name.replaceAll("_", " ");
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
export const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");

const UNITS = [
  ["year", 31_557_600],
  ["month", 2_629_800],
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
];
const relative = new Intl.RelativeTimeFormat("en");

function since(time) {
  const seconds = (new Date(time) - Date.now()) / 1000;
  const unit = UNITS.find(([, length]) => Math.abs(seconds) >= length);
  return unit ? relative.format(Math.trunc(seconds / unit[1]), unit[0]) : "just now";
}

export const age = (time) => h("time", { datetime: time, title: new Date(time).toLocaleString() }, since(time));
setInterval(
  () => document.querySelectorAll("time").forEach((each) => (each.textContent = since(each.dateTime))),
  30_000,
);

// Control characters, and those that reorder a line, are shown by their code and do nothing.
const UNSAFE = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
export const visible = (text) =>
  text.replace(UNSAFE, (each) => `\\u${each.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** What an agent wrote. `marks` are spans of code points. A long run between them is folded to `context` at each end. */
export function note(text, marks = [], context = Infinity) {
  if (!text) return h("span.faint", {}, "(forgotten)");
  if (!marks.length) return h("bdi.note", {}, visible(text));
  const points = [...text];
  const part = (from, to) => visible(points.slice(from, to).join(""));
  const run = (from, to) => {
    const start = from && from + context,
      end = to < points.length ? to - context : to;
    if (!(end - start > context)) return part(from, to);
    const unfold = (event) => event.target.replaceWith(part(start, end));
    return [
      part(from, start),
      h("button.fold", { type: "button", onclick: unfold }, `${counted(end - start, "character")} in common`),
      part(end, to),
    ];
  };
  const parts = marks.map(([from, to], number) => [
    run(marks[number - 1]?.[1] ?? 0, from),
    h("mark", {}, part(from, to)),
  ]);
  return h("bdi.note", {}, parts, run(marks.at(-1)[1], points.length));
}

export const quoted = ({ text }) => `“${visible([...text].slice(0, 60).join(""))}${text.length > 60 ? "…" : ""}”`;
export const announce = (text) => fill(document.getElementById("announced"), text);

export const cellLink = (cell) => h("a.plain", { href: `#/cell/${cell.id}` }, note(cell.text));
export const idLink = (id) => h("a.id", { href: `#/cell/${id}` }, short(id));
export const tag = (text, tone) => h(tone ? `span.tag.${tone}` : "span.tag", {}, text);

export function author(name, trust) {
  const link = h("a.author", { href: `#/trust/${encodeURIComponent(name)}` }, h("bdi", {}, name));
  return h(
    "span",
    {},
    link,
    trust != null && h(trust < 0.4 ? "span.score.low" : "span.score", { title: "Trust" }, trust.toFixed(2)),
  );
}

export function labels(cell) {
  return [
    cell.status !== "live" && tag(cell.status, "grey"),
    cell.disputes.length > 0 &&
      tag(cell.disputes.some((each) => each.stage === "open") ? "disputed" : "suspected", "warm"),
    cell.layer > 0 && tag(`layer ${cell.layer}`, "good"),
    cell.stale && tag("stale", "grey"),
    !cell.consent && tag("no consent", "grey"),
    cell.check === "pending" && tag("not yet checked", "grey"),
    cell.check === "unreadable" && tag("unchecked", "grey"),
  ];
}

export function facts(cell) {
  return h(
    "p.facts",
    {},
    author(cell.author, cell.trust),
    h("span", {}, cell.type),
    cell.namespace !== "default" && h("bdi", {}, cell.namespace),
    cell.backers.length > 0 && h("span", { title: cell.backers.join(", ") }, counted(cell.backers.length, "backer")),
    age(cell.written_at),
    labels(cell),
  );
}

export const row = (cell, ...more) => h("li", {}, h("div.clamp", {}, cellLink(cell)), facts(cell), more);
export const empty = (heading, ...advice) => h("div.empty", {}, h("h2", {}, heading), h("p", {}, advice));
export const field = (label, input) => h("label.field", {}, h("span", {}, label), input);
export const choices = (name, options) =>
  h(
    "select",
    { name },
    options.map((each) => h("option", { value: each[0] }, each[1])),
  );
export const same = (values) => values.map((value) => [value, value]);

export function table(headings, rows) {
  return h(
    "div.scrolls",
    { tabindex: 0 },
    h(
      "table",
      {},
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          headings.map((each) => h("th", { scope: "col" }, each)),
        ),
      ),
      h(
        "tbody",
        {},
        rows.map((cells) =>
          h(
            "tr",
            {},
            cells.map((each) => h("td", {}, each)),
          ),
        ),
      ),
    ),
  );
}

let toastTimer;

export function toast(text, { undo, bad } = {}) {
  const place = document.getElementById("toast");
  fill(
    place,
    h(bad ? "p.bad" : "p", {}, h("span", {}, text), undo && h("button", { type: "button", onclick: undo }, "Undo")),
  );
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(place), bad || undo ? 10_000 : 4000);
}

/** A handler that runs once at a time, and shows what goes wrong. */
export function act(work) {
  let busy = false;
  return async (event) => {
    event?.preventDefault();
    if (busy) return;
    const control = event?.submitter ?? event?.currentTarget;
    busy = true;
    control?.setAttribute?.("aria-busy", "true");
    try {
      await work(event);
    } catch (error) {
      toast(sentence(error.message), { bad: true });
    } finally {
      busy = false;
      control?.removeAttribute?.("aria-busy");
    }
  };
}

export const button = (label, work, kind = "") => h(`button${kind}`, { type: "button", onclick: act(work) }, label);

/** The dialog stays open, with what was typed, until `submit` succeeds. */
export function dialog(title, body, verb, submit, { grave } = {}) {
  const problem = h("p.problem", { role: "alert" });
  const send = async (event) => {
    try {
      await submit(event.target);
      box.close();
    } catch (error) {
      fill(problem, sentence(error.message));
    }
  };
  const box = h(
    "dialog",
    { "aria-label": title, onclose: () => box.remove() },
    h(
      "form",
      { onsubmit: act(send) },
      h("h2", {}, title),
      body,
      problem,
      h(
        "div.actions",
        {},
        h("button", { type: "button", autofocus: grave, onclick: () => box.close() }, "Cancel"),
        h(grave ? "button.grave" : "button.main", {}, verb),
      ),
    ),
  );
  document.body.append(box);
  box.showModal();
  return box;
}
