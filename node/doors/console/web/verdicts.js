// What a judge can do with an item of the queue, and how each is undone.

import * as api from "./api.js";

/** The cell that each verdict goes against unless the judge turns it round. */
export const defaultLosers = (item) => ({ ...item.against });

export function turnedRound(item, losers) {
  const other = (id) => (id === item.dispute.prior.id ? item.dispute.new.id : item.dispute.prior.id);
  return Object.fromEntries(Object.entries(losers).map(([verdict, id]) => [verdict, other(id)]));
}

/** Each has its `key`, `name` and `effect`; the `cell` that it falls on; what is `said` once done; `run` and `undo`. */
export function verdicts(item, losers) {
  // The node refuses a verdict unless the item is still as it was `seen`.
  const { id, cell, dispute, state: seen } = item;
  if (!dispute) {
    const keep = (how) => api.post(`findings/${id}/keep`, { finding: "retraction", ...how });
    return [
      {
        key: "y",
        name: "Retract",
        effect: "take the cell back, for good",
        cell,
        said: "Retracted",
        run: () => api.post(`cells/${id}/retract`, { seen }),
      },
      {
        key: "d",
        name: "Dismiss",
        effect: "the cell stays",
        cell,
        said: "Kept",
        run: () => keep({ seen }),
        undo: () => keep({ undo: true }),
        harmless: true,
      },
    ];
  }
  const rule = (how) => api.post(`disputes/${id}/resolve`, how);
  const ruling = (verdict) => ({
    run: () => rule({ verdict, wrong: losers[verdict], seen }),
    undo: (made) => rule({ verdict: "reopen", overriding: made.ruling }),
  });
  const [wrong, archived] = [losers.conflict, losers.replaces].map((each) =>
    each === dispute.prior.id ? dispute.prior : dispute.new,
  );
  const which = (side) => (side === dispute.prior ? "earlier" : "later");
  const answer = cell.id === dispute.prior.id ? dispute.new : dispute.prior;
  return [
    item.hint === "answers" && {
      key: "a",
      name: "Answers it",
      effect: "the problem is closed",
      cell,
      said: "Closed",
      run: () => api.post("links", { source: answer.id, verb: "answers", target: cell.id, seen }),
      undo: (made) => api.remove(`links/${made.id}`),
    },
    {
      key: "c",
      name: "Conflict",
      effect: `the ${which(wrong)} is wrong, and ${payers(item.costs[wrong.id])}`,
      cell: wrong,
      said: "Ruled wrong",
      ...ruling("conflict"),
    },
    {
      key: "r",
      name: "Replaces",
      effect: `the ${which(archived)} is archived, and nobody pays`,
      cell: archived,
      said: "Archived",
      ...ruling("replaces"),
    },
    {
      key: "d",
      name: "Dismiss",
      effect: "both stand, and nobody pays",
      cell,
      said: "Dismissed",
      harmless: true,
      ...ruling("dismiss"),
    },
  ].filter(Boolean);
}

function payers(costs) {
  const figure = (amount) => Math.abs(amount).toFixed(2);
  const most = costs.length > 5 ? 3 : 5;
  const told = costs.slice(0, most).map(({ author, amount, paid }) => {
    const taken = paid === amount ? " (already taken)" : ` (${figure(paid)} already taken)`;
    return `${author} pays ${figure(amount)}${paid ? taken : ""}`;
  });
  if (costs.length > most) told.push(`and so do ${(costs.length - most).toLocaleString()} more authors`);
  return told.join(", ") || "nobody pays";
}
