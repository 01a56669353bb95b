// One cell: where it came from, where it stands, what it is linked with, and what has happened to it.

import * as api from "./api.js";
import { act, button, dialog, showMore, toast } from "./controls.js";
import { drawn, fieldsOf, h, latestOnly, svg } from "./dom.js";
import { write } from "./editing.js";
import { forget } from "./forgetting.js";
import {
  age,
  author,
  cellLink,
  counted,
  field,
  idLink,
  labels,
  outdatedBy,
  sentence,
  textOf,
  when,
  words,
} from "./parts.js";
import { note, visible } from "./text.js";
import { timeline, updates } from "./updates.js";

const EDGE_HEIGHT = 56; // As in pages.css.
// Read from this cell, as the source of the link and as its target.
const VERBS = {
  "builds-on": ["builds on", "is built on by"],
  needs: ["needs", "is needed by"],
  because: ["holds because", "is the reason for"],
  answers: ["answers", "is answered by"],
  about: ["is about", "is the subject of"],
  replaces: ["replaces", "is replaced by"],
  "conflicts-with": ["is said to conflict with", "is said to conflict with"],
};
const EVENTS = { contradicted: "Reported as in contradiction with", agreed: "Found to agree with" };

export function cellPage(id) {
  const element = h("div");
  const most = { edges: 12, versions: 30, events: 100 };
  const path = `cells/${encodeURIComponent(id)}`;
  const parts = () =>
    Promise.all([path, `${path}/promotion`, `${path}/links`, `${path}/history`, "status"].map((each) => api.get(each)));
  const load = latestOnly(parts, ([cell, gate, links, history, { node }]) =>
    draw(cell, gate, links, history, cell.author === `owner@${node}`, most),
  );

  function more(list, total, noun) {
    const showAll = () => {
      most[list] = total;
      return load();
    };
    return total > most[list] && showMore(showAll, `Show ${counted(total - most[list], noun)}`);
  }

  async function change(operation, said, body) {
    const cell = await api.post(`${path}/${operation}`, body);
    toast(cell.warnings?.join("; ") || said);
    await load();
  }

  /** An author's confirmation of its own cell signs a link against each update, and removing those takes it back. */
  async function standBy(before) {
    await api.post(`${path}/confirm`);
    const links = await api.get(`${path}/links`);
    const made = links.filter(({ id, verb }) => verb === "conflicts-with" && !before.some((each) => each.id === id));
    const undo = act(async () => {
      for (const link of made) await api.remove(`links/${link.id}`);
      toast("Undone.");
      await load();
    });
    toast("It is now a dispute, for review.", { undo: made.length > 0 && undo });
    await load();
  }

  function actions(cell, seen, own, links) {
    const retract = () =>
      dialog(
        "Retract this cell?",
        [
          h("p", {}, "It stays readable, and is no longer offered to agents. This cannot be undone."),
          field("Why, for the record", h("input", { name: "reason" })),
        ],
        "Retract",
        (form) => change("retract", "Retracted.", { ...fieldsOf(form), seen }),
        { grave: true, draft: `retract ${cell.id}` },
      );
    return h(
      "div.actions",
      {},
      cell.status === "live" && [
        !own && button("Confirm", () => change("confirm", "Confirmed.")),
        own && cell.outdated_by.length > 0 && button("Stand by it", () => standBy(links)),
        button("Revise", () => write(cell)),
        button("Retract", retract),
      ],
      cell.status !== "forgotten" && button("Forget", () => forget(cell, load)),
    );
  }

  function layer(cell, gate) {
    const says = gate.reason
      ? `The gate is shut: ${gate.reason}.`
      : gate.earned > gate.layer
        ? `It has the confirmers for layer ${gate.earned}.`
        : "It has the layer that its confirmers earn it.";
    return [
      h("h2", {}, `Layer ${gate.layer}`),
      h("p", {}, h("bdi", {}, says)),
      !gate.reason && gate.earned > gate.layer && button("Promote", () => change("promote", "Promoted.")),
      cell.backers.length > 0 &&
        h(
          "p.facts",
          {},
          "Backed by",
          cell.backers.slice(0, 30).map((name) => author(name)),
        ),
    ];
  }

  const draw = drawn(element, (cell, gate, links, history, own) => [
    h(
      "article.card.whole",
      {},
      h("h1.said", {}, textOf(cell)),
      h("p.facts", {}, author(cell.author, cell.trust), h("span", {}, cell.type), when(cell), labels(cell)),
      outdatedBy(cell),
      actions(cell, history.states[cell.id] ?? "", own, links),
      cell.outdated_by.length > 0 &&
        h(
          "p.faint",
          {},
          own
            ? "If this still holds, stand by it. The update then becomes a dispute, which can cost either author trust."
            : "To confirm this cell is to say that it still holds, which can turn the update into a dispute.",
        ),
    ),
    h(
      "div.columns",
      {},
      h(
        "div",
        {},
        history.versions.length > 1 && [
          h("h2", {}, "Timeline"),
          more("versions", history.versions.length, "earlier version"),
          timeline(cell, history, most.versions),
        ],
        updates(cell, load),
        h("h2", {}, "Links and disputes"),
        graph(cell, links, most.edges),
        more("edges", cell.disputes.length + links.length, "other cell"),
        h("h2", {}, "History"),
        events(cell, history.events.slice(-most.events)),
        more("events", history.events.length, "earlier event"),
      ),
      h("div", {}, layer(cell, gate), h("h2", {}, "Provenance"), provenance(cell)),
    ),
  ]);
  return { element, load };
}

function provenance(cell) {
  const json = (value) => h("pre", {}, visible(JSON.stringify(value, null, 2)));
  const rows = {
    Author: author(cell.author),
    Written: new Date(cell.written_at).toLocaleString(),
    "Said at": cell.said_at && new Date(cell.said_at).toLocaleString(),
    "Last confirmed": cell.confirmed_at && age(cell.confirmed_at),
    Expires: cell.expires_at && age(cell.expires_at),
    Source: cell.source && note(cell.source),
    Namespace: h(
      "a",
      { href: `#/memory?${new URLSearchParams({ namespace: cell.namespace })}` },
      h("bdi", {}, cell.namespace),
    ),
    Salience: String(cell.salience),
    Tags: cell.tags.length > 0 && note(cell.tags.join(", ")),
    Key: cell.key && note(cell.key),
    Value: cell.value !== null && json(cell.value),
    Metadata: Object.keys(cell.metadata).length > 0 && json(cell.metadata),
    Id: h("span.id", {}, cell.id),
  };
  return h(
    "dl",
    {},
    Object.entries(rows).map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/** The cell is the dot on the left, and an edge leads to each of its neighbours. */
function graph(cell, links, mostEdges) {
  const all = [
    ...cell.disputes.map((each) => ({
      other: each.other,
      tone: "warm",
      says: h(
        "a",
        { href: `#/review/${each.id}` },
        each.stage === "open" ? "is disputed by" : "is suspected against",
        each.kind === "update" && " (a contested update)",
      ),
    })),
    ...links.map((link) =>
      link.source.id === cell.id
        ? { other: link.target, says: VERBS[link.verb][0] }
        : { other: link.source, says: VERBS[link.verb][1] },
    ),
  ];
  if (!all.length)
    return h(
      "p.faint",
      {},
      "None. ",
      h("code", {}, "sayso link"),
      " says what a cell builds on, so that it is reviewed when that changes.",
    );
  const edges = all.slice(0, mostEdges),
    middle = (edges.length * EDGE_HEIGHT) / 2;
  const line = (edge, number) => {
    const y = (number + 0.5) * EDGE_HEIGHT;
    return svg(
      `g.${edge.tone ?? "link"}`,
      {},
      svg("path", { d: `M12 ${middle} C50 ${middle} 36 ${y} 74 ${y}` }),
      svg("circle", { cx: 74, cy: y, r: 4.5 }),
    );
  };
  return h(
    "div.graph",
    {},
    svg(
      "svg",
      { width: 84, height: 2 * middle, "aria-hidden": "true" },
      edges.map(line),
      svg("circle.self", { cx: 12, cy: middle, r: 9 }),
    ),
    h(
      "ul",
      {},
      edges.map((edge) => h("li", {}, h("span.facts", {}, edge.says), cellLink(edge.other))),
    ),
  );
}

function events(cell, shown) {
  const named = (id) => (id === cell.id ? "this version" : idLink(id));
  const happened = ({ what, detail, cell: subject, other }) =>
    what === "written" && other
      ? ["Revised from ", named(other), " to ", named(subject)]
      : what === "updated"
        ? ["Reported as an update: ", named(other), " changes what ", named(subject), " says"]
        : [
            EVENTS[what] ?? [sentence(words(what)).slice(0, -1), detail && [" (", note(detail), ")"]],
            [subject, other].map((each) => each && each !== cell.id && [" ", idLink(each)]),
          ];
  const told = (event) =>
    h(
      "li",
      {},
      h("p", {}, happened(event), event.reason && [": ", note(event.reason)]),
      h("p.facts", {}, h("bdi", {}, event.by), age(event.at)),
    );
  return h("ol.timeline", {}, shown.toReversed().map(told));
}
