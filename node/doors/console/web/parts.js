// What several pages show in the same way.

import { h } from "./dom.js";
import { note } from "./text.js";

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
export const listed = (text = "") =>
  text
    .split(/[,،，]/)
    .map((each) => each.trim())
    .filter(Boolean);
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

export const date = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const when = (cell) =>
  cell.said_at
    ? [h("span", {}, `said ${date(cell.said_at)}`), h("span", {}, "written ", age(cell.written_at))]
    : age(cell.written_at);

/** Its value is in the browser's time zone, and `instant` makes that a time for the node. */
export const timeField = (label, name) =>
  field(label, h("input", { name, type: "datetime-local", max: "9999-12-31T23:59" }));
export const instant = (value) => value && new Date(value).toISOString();
export const asItStood = (time) =>
  time && h("p.outcome.past", {}, `As the memory stood on ${date(time)}. A cell may have been withdrawn since.`);

export const textOf = ({ text, status }) =>
  status === "damaged"
    ? h("span.faint", {}, "(damaged on this node)")
    : text || status
      ? note(text)
      : h("span.faint", {}, "(forgotten or private)");
export const cellLink = (cell) => h("a.plain", { href: `#/cell/${cell.id}` }, textOf(cell));
export const idLink = (id) => h("a.id", { href: `#/cell/${id}` }, short(id));
export const tag = (text, tone, title) => h(tone ? `span.tag.${tone}` : "span.tag", { title }, text);

export function author(name, trust) {
  const link = h("a.author", { href: `#/trust/${encodeURIComponent(name)}` }, h("bdi", {}, name));
  return h(
    "span",
    {},
    link,
    trust != null && h(trust < 0.4 ? "span.score.low" : "span.score", { title: "Trust" }, trust.toFixed(2)),
  );
}

export const outdatedTag = ({ outdated, key_taken }) =>
  key_taken
    ? tag("outdated: key taken", "past", "Its key has since been written or deleted, so no search finds it")
    : outdated && tag("outdated", "past", "A later cell has changed something that it says");

/** Links to what has put a cell out of date. */
export function outdatedBy({ id, key, key_taken, namespace, outdated_by }) {
  const link = (href, ...says) => h("a.later.clamp", { href }, says);
  return [
    outdated_by
      .slice(0, 2)
      .map(({ other }) => link(`#/cell/${other.id}`, "Outdated by: ", note(other.text.slice(0, 300)))),
    key_taken &&
      link(
        `#/key?${new URLSearchParams({ key: key ?? id, namespace })}`,
        "Its key has since been written or deleted, so no search finds it. See what holds the key now.",
      ),
  ];
}

export function labels(cell) {
  return [
    cell.status !== "live" && tag(cell.status, "grey"),
    cell.disputes.length > 0 &&
      tag(cell.disputes.some((each) => each.stage === "open") ? "disputed" : "suspected", "warm"),
    cell.layer > 0 && tag(`layer ${cell.layer}`, "good"),
    outdatedTag(cell),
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
    when(cell),
    labels(cell),
  );
}

export const row = (cell, ...more) =>
  h("li", {}, h("div.clamp", {}, cellLink(cell)), facts(cell), outdatedBy(cell), more);
export const against = (dispute, { text }, kind) =>
  h(
    "a.against.clamp",
    { href: `#/review/${dispute}` },
    kind === "update" ? "Against, in a contested update: " : "Against: ",
    note(text.slice(0, 300)),
  );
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
