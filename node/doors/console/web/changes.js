// What has happened to an item of the queue since the judge saw it.

import * as api from "./api.js";
import { cellsOf } from "./case.js";

/** `fresh` is the item as the queue now has it, if it does. Returns the item to show, and the news. */
export async function since(seen, fresh) {
  const before = cellsOf(seen),
    ids = before.map((cell) => cell.id);
  const histories = await Promise.all(ids.map((id) => api.get(`cells/${id}/history`)));
  const cells = histories.map(({ versions }, side) => versions.find((cell) => cell.id === ids[side]));
  const name = (id) => (seen.dispute ? `the ${id === ids[0] ? "earlier" : "later"} cell` : "the cell");
  const last = histories[0].events.findLast(
    ({ what, detail, cell, other }) =>
      (what === "ruled" || detail === "retraction" || detail === "answers") &&
      ids.includes(cell) &&
      (seen.dispute ? ids.includes(other) : !other),
  );
  const news = [
    last && (!fresh || last.detail === "reopen") && told(last, name),
    ...cells.flatMap((cell, side) => {
      const { status, backers, outdated } = before[side],
        joined = cell.backers.filter((each) => !backers.includes(each));
      return [
        cell.status !== status && `${name(cell.id)} is now ${cell.status}`,
        cell.outdated && !outdated && `${name(cell.id)} is now outdated`,
        joined.length > 0 && `${name(cell.id)} is now backed by ${joined.join(", ")}`,
      ];
    }),
  ].filter(Boolean);
  const [prior, later] = cells;
  const settled = {
    ...seen,
    cell: cells[ids.indexOf(seen.cell.id)],
    dispute: seen.dispute && { ...seen.dispute, prior, new: later },
    // These may have been forgotten since, and a settled item has no need of them.
    dependents: [],
    through: null,
    ...(cells.some((cell) => !cell.text) && { marks: {}, reason: null }),
  };
  const lead = fresh ? "This item has changed" : "This item has been settled elsewhere";
  return [fresh ?? settled, `${[lead, news.join("; ")].filter(Boolean).join(": ")}.`];
}

function told({ what, by, detail, cell }, name) {
  const ruling =
    { dismiss: "dismissed it", reopen: "reopened it" }[detail] ?? `ruled “${detail}” against ${name(cell)}`;
  const did = { ruled: ruling, kept: "kept the cell", linked: "closed the problem" }[what];
  return did && `${by} ${did}`;
}
