// A fact through time, on a cell's page: its versions, the updates between them, and rulings on those.

import * as api from "./api.js";
import { act, dialog, toast } from "./controls.js";
import { h } from "./dom.js";
import { author, cellLink, date, labels, tag } from "./parts.js";
import { note } from "./text.js";

const began = (cell) => cell.said_at ?? cell.written_at;
const isCurrent = (cell) => cell.status === "live" && !cell.outdated;

/** The first time that something put an end to a version, if the history says. */
function ended(cell, { versions, events }) {
  const own = events.filter((each) => each.cell === cell.id);
  const ends = (later) =>
    later.supersedes === cell.id ||
    (cell.key !== null && later.key === cell.key) ||
    cell.outdated_by.some(({ other }) => other.id === later.id) ||
    own.some(({ what, other, detail }) => other === later.id && (what === "updated" || detail === "replaces"));
  const times = [
    ...versions
      .slice(versions.indexOf(cell) + 1)
      .filter((later) => !neverHeld(later) && ends(later))
      .map(began),
    ...own.filter(({ what }) => what === "retracted").map(({ at }) => at),
    cell.status === "expired" && cell.expires_at,
  ];
  return times.filter(Boolean).sort((a, b) => new Date(a) - new Date(b))[0];
}

const neverHeld = (cell) => ["wrong", "distrusted"].includes(cell.status);

function held(cell, history) {
  if (isCurrent(cell)) return `Since ${date(began(cell))}`;
  const end = !neverHeld(cell) && ended(cell, history);
  return end ? `From ${date(began(cell))} until ${date(end)}` : `Said ${date(began(cell))}`;
}

/** The latest `most` versions, earliest first. */
export function timeline(cell, history, most) {
  const version = (each) =>
    h(
      isCurrent(each) ? "li.current" : "li",
      { "aria-current": each.id === cell.id && "page" },
      h("p.facts", {}, held(each, history)),
      h("div.clamp", {}, cellLink(each)),
      h(
        "p.facts",
        {},
        author(each.author, each.trust),
        isCurrent(each) && tag("current", "good"),
        labels(each),
        each.id === cell.id && h("b", {}, "This version"),
      ),
    );
  return h("ol.timeline.versions", {}, history.versions.slice(-most).map(version));
}

/** An update that is in no queue is ruled on here. */
export function updates(cell, reload) {
  const entry = (says, { id, stage, other }, earlier, later) =>
    h(
      "li.finding",
      {},
      h("div", {}, h("p.facts", {}, says, author(other.author, other.trust)), h("div.clamp", {}, cellLink(other))),
      stage === "updated"
        ? h("button", { type: "button", "data-key": id, onclick: () => rule(id, earlier, later, reload) }, "Rule")
        : h("a", { href: `#/review/${id}` }, "Review"),
    );
  const all = [
    ...cell.outdated_by.map((each) => entry("Outdated by", each, cell, each.other)),
    ...cell.outdates.map((each) => entry("Outdates", each, each.other, cell)),
  ];
  return (
    all.length > 0 && [
      h("h2", {}, "Updates"),
      h("p.faint", {}, "Questions are answered from the later cell, and nobody pays. A ruling can change that."),
      h("ul.rows.updates", {}, all),
    ]
  );
}

function rule(id, earlier, later, reload) {
  const rulings = [
    ["replaces", earlier, "Replaces", "the earlier is archived with all that it says, and nobody pays"],
    ["dismiss", undefined, "Dismiss", "both stand, and nobody pays"],
    ["conflict", later, "The later is wrong", `${later.author} pays, in lost trust`],
    ["conflict", earlier, "The earlier was never true", `${earlier.author} pays, in lost trust`],
  ];
  const choice = ([, , name, effect], value) =>
    h(
      "label.choice",
      {},
      h("input", { type: "radio", name: "ruling", value, required: true }),
      h("span", {}, h("b", {}, name), ": ", h("bdi", {}, effect)),
    );
  const side = (name, cell) => h("blockquote.clamp", {}, h("b", {}, `${name}: `), note(cell.text));
  const resolve = (how) => api.post(`disputes/${id}/resolve`, how);
  async function submit(form) {
    const [verdict, wrong] = rulings[form.elements.ruling.value];
    // The node refuses this if another judge has ruled meanwhile.
    const made = await resolve({ verdict, wrong: wrong?.id, overriding: "" });
    const undo = act(async () => {
      await resolve({ verdict: "reopen", overriding: made.ruling });
      toast("Undone.");
      await reload();
    });
    toast("Ruled.", { undo });
    await reload();
  }
  dialog("Rule on this update", [side("Earlier", earlier), side("Later", later), rulings.map(choice)], "Rule", submit);
}

/** The address of whichever cell holds a key, which leads on to that cell. */
export function keyPage(address) {
  const element = h("div");
  async function load() {
    const holder = await api.get("lookup", Object.fromEntries(new URLSearchParams(address)));
    if (location.hash.endsWith(address)) location.replace(`#/cell/${holder.id}`);
  }
  return { element, load };
}
