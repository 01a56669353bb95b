// The review queue. A verdict falls only on what the judge has had in view: the item and its losers stay as they were
// first shown, and after any change that the judge did not ask for, verdicts wait a moment.

import * as api from "./api.js";
import { context, heading, HINTS, record, sides } from "./case.js";
import { drawn, h, latestOnly } from "./dom.js";
import { act, announce, button, dialog, empty, note, quoted, tag, toast } from "./parts.js";
import { defaultLosers, turnedRound, verdicts } from "./verdicts.js";

const PAGE = 50;
const SETTLING_MS = 350;

// These outlive the page, so that a look at one of the cells loses nothing.
let undoes = [];
let pinned = {};

export function reviewPage(wanted) {
  let queue = { items: [], total: 0, hints: [] };
  let quietly = false; // One ruling can close the next item too.
  let limit = PAGE,
    address = location.hash,
    currentId = wanted,
    place = 0,
    loaded = false,
    busy = false,
    settlingTimer,
    asking;
  const current = () => queue.items.find((item) => item.id === currentId);

  const list = h("aside.queue", { "aria-label": "The queue" });
  const detail = h("section.case", {
    onkeydown: (event) => event.repeat && event.key === "Enter" && event.preventDefault(),
  });
  const body = h("div.review", {}, detail, list);
  const drawList = drawn(list, listOf),
    drawDetail = drawn(detail, caseOf);

  function draw() {
    body.classList.toggle("is-empty", !queue.total);
    drawList(queue, currentId);
    drawDetail(current() ?? null, pinned, undoes.at(-1)?.said, queue.hints, queue.total > 0);
    for (const each of detail.querySelectorAll(".verdicts button")) each.ariaDisabled = busy || Boolean(settlingTimer);
  }

  function select(item, { unasked } = {}) {
    if (item?.id !== currentId) asking?.close();
    if (item && item.id !== pinned.id) {
      pinned = { id: item.id, losers: defaultLosers(item), turned: false };
      announce(`${HINTS[item.hint][1](item)}: ${quoted(item.cell)}`);
      if (unasked) {
        clearTimeout(settlingTimer);
        settlingTimer = setTimeout(() => {
          settlingTimer = undefined;
          draw();
        }, SETTLING_MS);
      }
    }
    currentId = item?.id;
    if (item) place = queue.items.indexOf(item);
    // The address changes a moment before the page does.
    if (body.isConnected && location.hash === address) {
      address = item ? `#/review/${item.id}` : "#/review";
      history.replaceState(history.state, "", address);
    }
    draw();
  }

  const nearest = () => queue.items[Math.min(place, queue.items.length - 1)];

  const load = latestOnly(
    () => api.get("review", { limit, including: currentId || undefined }),
    (answer) => {
      if (busy) return; // The verdict that is under way loads the queue again.
      const shownNothing = !currentId && queue.items.length > 0;
      queue = answer;
      const held = currentId && queue.items.find((item) => item.id.startsWith(currentId));
      // An item that was asked for by its address, and is gone, is not replaced by another.
      const nothingChosen = loaded ? shownNothing : Boolean(wanted);
      if (currentId && !held && loaded && !quietly) toast("That item has been settled elsewhere.");
      select(held || (nothingChosen ? undefined : nearest()), { unasked: loaded });
      loaded = true;
    },
  );

  async function settle(item, verdict) {
    busy = true;
    draw();
    try {
      const made = await verdict.run();
      const said = `${verdict.said}: ${quoted(verdict.cell)}`;
      undoes = verdict.undo ? [...undoes, { id: item.id, said, undo: () => verdict.undo(made) }] : [];
      toast(said, { undo: verdict.undo && undoLast });
      queue = { ...queue, items: queue.items.filter((each) => each.id !== item.id), total: queue.total - 1 };
      select(current() ?? nearest(), { unasked: true });
    } finally {
      busy = false;
      draw();
    }
    quietly = true;
    await load().finally(() => (quietly = false));
  }

  const give = (item, verdict) =>
    act((event) => {
      if (busy || settlingTimer || event?.detail > 1) return;
      if (verdict.undo) return settle(item, verdict);
      const warning = [
        h("blockquote.clamp", {}, note(item.cell.text)),
        h("p", {}, "It stays readable, and this cannot be undone."),
      ];
      asking = dialog("Retract this cell?", warning, "Retract", () => settle(item, verdict), { grave: true });
    });

  const undoLast = act(async () => {
    const last = undoes.at(-1);
    if (!last || busy) return;
    try {
      await last.undo();
    } catch (error) {
      if (error instanceof api.Refusal) undoes.pop();
      draw();
      throw error;
    }
    undoes.pop();
    toast(`Undone. ${last.said}`);
    currentId = last.id;
    await load();
  });

  function turn() {
    const item = current();
    if (!item?.dispute) return;
    pinned = { id: item.id, losers: turnedRound(item, pinned.losers), turned: !pinned.turned };
    announce(
      verdicts(item, pinned.losers)
        .map((each) => `${each.name}: ${each.effect}.`)
        .join(" "),
    );
    draw();
  }

  function step(by) {
    if (busy) return;
    select(queue.items[current() ? Math.min(Math.max(place + by, 0), queue.items.length - 1) : 0]);
    const chosen = list.querySelector("[aria-current]");
    if (chosen) list.scrollTop = chosen.offsetTop - list.clientHeight / 2;
    if (place === queue.items.length - 1 && place < queue.total - 1) more();
  }

  function more() {
    limit += PAGE;
    return load();
  }

  function caseOf(item) {
    const undo = undoes.length > 0 && hotkey("u", "Undo", undoLast, { title: undoes.at(-1).said });
    if (!item) {
      const sweep = h("a", { href: "#/checkup" }, "sweep");
      const said = queue.total
        ? empty("That item is no longer waiting", "It has been settled. Choose another from the queue.")
        : empty("Nothing to review", "Disputes appear here as agents write. A ", sweep, " looks for hidden ones.");
      return [said, h("p.keys", {}, undo), record(queue.hints)];
    }
    const offered = verdicts(item, pinned.losers);
    return [
      heading(item),
      sides(item, offered),
      h(
        "div.verdicts",
        {},
        offered.map((verdict) =>
          h(
            "button",
            { type: "button", "data-key": verdict.key, "aria-keyshortcuts": verdict.key, onclick: give(item, verdict) },
            h("b", {}, h("kbd", {}, verdict.key), verdict.name),
            h("span", {}, verdict.effect),
          ),
        ),
      ),
      h(
        "p.keys",
        {},
        item.dispute && hotkey("x", "Rule against the other cell", turn, { "aria-pressed": String(pinned.turned) }),
        undo,
        hotkey("j", "Next", () => step(1)),
        hotkey("k", "Previous", () => step(-1)),
      ),
      context(item),
      record(queue.hints),
    ];
  }

  function listOf({ items, total }) {
    const choose = (id) => () => {
      if (!busy) select(queue.items.find((item) => item.id === id));
      detail.scrollIntoView({ block: "nearest" });
    };
    const entry = (item) =>
      h(
        "button",
        {
          type: "button",
          "data-key": item.id,
          "aria-current": item.id === currentId && "true",
          onclick: choose(item.id),
        },
        h("span.clamp", {}, note(item.cell.text.slice(0, 300))),
        h(
          "span.facts",
          {},
          tag(HINTS[item.hint][0], item.hint === "contradicts" ? "warm" : "grey"),
          item.dispute?.confidence?.toFixed(2),
        ),
      );
    return (
      total > 0 && [
        h("h2", {}, `${total.toLocaleString()} waiting`),
        h(
          "ol",
          {},
          items.map((item) => h("li", {}, entry(item))),
        ),
        items.length < total && button("Show more", more),
      ]
    );
  }

  function key(event) {
    const item = current();
    const verdict = item && verdicts(item, pinned.losers).find((each) => each.key === event.key);
    const moves = { j: () => step(1), k: () => step(-1) };
    const handler =
      moves[event.key] ?? (!event.repeat && (verdict ? give(item, verdict) : { x: turn, u: undoLast }[event.key]));
    if (handler) handler();
    return Boolean(handler);
  }

  return { element: h("div", {}, h("h1", {}, "Review"), body), load, key };
}

const hotkey = (key, label, onclick, more) =>
  h(
    "button.quiet",
    { type: "button", "data-key": key, "aria-keyshortcuts": key, onclick, ...more },
    h("kbd", {}, key),
    label,
  );
