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
  const { id, cell, dispute } = item;
  if (!dispute) {
    const keep = (undo) => api.post(`findings/${id}/keep`, { finding: "retraction", undo });
    return [
      {
        key: "y",
        name: "Retract",
        effect: "take the cell back, for good",
        cell,
        said: "Retracted",
        run: () => api.post(`cells/${id}/retract`),
      },
      {
        key: "d",
        name: "Dismiss",
        effect: "the cell stays",
        cell,
        said: "Kept",
        run: () => keep(false),
        undo: () => keep(true),
        harmless: true,
      },
    ];
  }
  // Neither a ruling nor its undoing overrides what another judge has done in the meantime.
  const rule = (verdict, wrong, overriding) => api.post(`disputes/${id}/resolve`, { verdict, wrong, overriding });
  const ruling = (verdict) => ({
    run: () => rule(verdict, losers[verdict], ""),
    undo: (made) => rule("reopen", undefined, made.ruling),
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
      run: () => api.post("links", { source: answer.id, verb: "answers", target: cell.id }),
      undo: (made) => api.remove(`links/${made.id}`),
    },
    {
      key: "c",
      name: "Conflict",
      effect: `the ${which(wrong)} is wrong, and its author pays`,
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
