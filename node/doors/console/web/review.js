// The review queue. A verdict falls only on the item that the judge has in view, in the state in which it was shown.
// An item that someone else changes or settles is held: it stays, and takes no verdict, until the judge moves on.

import * as api from "./api.js";
import { context, heading, HINTS, record, sides } from "./case.js";
import { since } from "./changes.js";
import { act, announce, button, dialog, DOUBLE_MS, showMore, toast } from "./controls.js";
import { drawn, h, latestOnly } from "./dom.js";
import { empty, short, tag } from "./parts.js";
import { note, quoted } from "./text.js";
import { defaultLosers, turnedRound, verdicts } from "./verdicts.js";

const PAGE = 50;

// These outlive the page, so that a look at one of the cells loses nothing.
let undoes = [];
let lastAim = {};

export function reviewPage(wanted) {
  let queue = { items: [], total: 0, hints: [] };
  let item, // The one in view, as the judge has seen it.
    held, // Once that has changed: how to show it now, and the news.
    aim = lastAim; // Which cell each verdict goes against.
  let limit = PAGE,
    address = location.hash,
    place = 0,
    lost = false, // The address names an item that is gone, and no other takes its place.
    busy = false,
    settlingTimer,
    asking;
  const inQueue = (id, { items } = queue) => id && items.find((each) => each.id.startsWith(id.toLowerCase()));
  const nearest = () => queue.items[Math.min(place, queue.items.length - 1)];
  // The address changes a moment before the page does.
  const inView = () => body.isConnected && location.hash === address;

  const list = h("aside.queue", { "aria-label": "The queue" });
  const detail = h("section.case");
  const body = h("div.review", {}, detail, list);
  const drawList = drawn(list, listOf),
    drawDetail = drawn(detail, caseOf);

  function draw() {
    body.classList.toggle("is-empty", !queue.total && !item);
    drawList(queue, item?.id);
    drawDetail(held?.[0] ?? item, held?.[1], aim, undoes.at(-1)?.title, queue.hints, queue.total > 0, queue.policy);
    for (const each of detail.querySelectorAll(".verdicts button"))
      each.ariaDisabled = Boolean(busy || held || settlingTimer);
  }

  /** Where an item takes another's place at a press, a doubled press must not fall on it. */
  function select(next, { settling } = {}) {
    const other = item && next?.id !== item.id;
    if (next && next.id !== aim.id) aim = { id: next.id, losers: defaultLosers(next), turned: false };
    [item, held] = [next, undefined];
    if (item) [place, lost] = [queue.items.indexOf(item), false];
    asking?.close();
    clearTimeout(settlingTimer);
    settlingTimer = settling && setTimeout(() => ((settlingTimer = undefined), draw()), DOUBLE_MS);
    draw();
    if (!inView()) return;
    [lastAim, address] = [aim, item ? `#/review/${item.id}` : "#/review"];
    history.replaceState(history.state, "", address);
    announce(item && [`${HINTS[item.hint][1](item)}: `, quoted(item.cell)]);
    if (other) scrollTo(0, 0);
  }

  async function fetchQueue(including) {
    const [answer, policy] = await Promise.all([
      api.get("review", { limit, including: including || undefined }),
      api.get("policy"),
    ]);
    return { ...answer, policy };
  }

  const refresh = latestOnly(
    async () => {
      const seen = item,
        answer = await fetchQueue(seen?.id ?? wanted),
        fresh = inQueue(seen?.id, answer);
      return [seen, answer, seen && (held || fresh?.state !== seen.state) && (await since(seen, fresh))];
    },
    ([seen, answer, change]) => {
      if (busy) return; // The verdict that is under way loads the queue again.
      if (seen?.id !== item?.id || seen?.state !== item?.state) return refresh();
      const first = wanted !== undefined;
      queue = answer;
      if (first) lost = Boolean(wanted);
      if (!item) select(inQueue(wanted) || (lost ? undefined : nearest()), { settling: !first });
      else if (change) {
        if (change[1] !== held?.[1]) announce(change[1]);
        held = change;
        asking?.close();
      } else item = inQueue(item.id);
      wanted = undefined;
      if (inQueue(item?.id)) place = queue.items.indexOf(inQueue(item.id));
      draw();
    },
  );

  /** Runs a verdict or its undoing, and then shows the item that `work` names, or the next. */
  async function change(work) {
    busy = true;
    draw();
    try {
      const back = await work();
      // One ruling can settle other items too, so the next is chosen from a new queue.
      const rest = queue.items.filter((each) => each.id !== item?.id);
      queue = await fetchQueue(back).catch(() => ({ ...queue, items: rest, total: rest.length }));
      select(inQueue(back) || nearest(), { settling: true });
    } finally {
      busy = false;
      draw();
      if (inView()) refresh().catch(() => {}); // The frame says if the node is unreachable.
    }
  }

  const settle = ({ id }, verdict) =>
    change(async () => {
      const made = await verdict.run();
      const last = { id, title: `${verdict.said}: ${short(verdict.cell.id)}`, undo: () => verdict.undo(made) };
      undoes = verdict.undo ? [...undoes, last] : [];
      toast([`${verdict.said}: `, quoted(verdict.cell)], { undo: verdict.undo && undoLast });
    });

  const give = (seen, verdict) =>
    act(() => {
      if (held) scrollTo(0, 0); // To the news.
      if (busy || held || settlingTimer) return;
      if (verdict.undo) return settle(seen, verdict);
      const warning = [
        h("blockquote.clamp", {}, note(seen.cell.text)),
        h("p", {}, "It stays readable, and this cannot be undone."),
      ];
      asking = dialog("Retract this cell?", warning, "Retract", () => settle(seen, verdict), { grave: true });
    });

  const undoLast = act(() => {
    if (busy || !undoes.length) return;
    return change(async () => {
      const last = undoes.pop();
      await last.undo().catch((error) => {
        if (error instanceof api.Unreachable) undoes.push(last);
        throw error;
      });
      toast(`Undone. ${last.title}`);
      return last.id;
    });
  });

  function turn() {
    if (!item?.dispute || held || busy) return;
    lastAim = aim = { id: item.id, losers: turnedRound(item, aim.losers), turned: !aim.turned };
    announce(verdicts(item, aim.losers).map((each) => `${each.name}: ${each.effect}. `));
    draw();
  }

  function step(by) {
    if (busy) return;
    // Once an item has left the queue, the next one has its place.
    const to = item ? place + (inQueue(item.id) ? by : Math.min(by, 0)) : 0;
    select(queue.items[Math.min(Math.max(to, 0), queue.items.length - 1)]);
    const chosen = list.querySelector("[aria-current]");
    if (chosen) list.scrollTop = chosen.offsetTop - list.clientHeight / 2;
    if (place === queue.items.length - 1 && place < queue.total - 1) more();
  }

  function more() {
    limit += PAGE;
    return refresh();
  }

  function caseOf(item, news) {
    const undo = undoes.length > 0 && hotkey("u", "Undo", undoLast, { title: undoes.at(-1).title });
    if (!item) {
      const sweep = h("a", { href: "#/checkup" }, "sweep");
      const updates = "An update that nobody contests needs no review, and can be ruled on from either cell's page.";
      const said = queue.total
        ? empty("That item is no longer waiting", "It has been settled. Choose another from the queue. ", updates)
        : empty(
            "Nothing to review",
            "Disputes appear here as agents write. A ",
            sweep,
            " looks for hidden ones. ",
            updates,
          );
      return [said, h("p.keys", {}, undo), record(queue.hints)];
    }
    const offered = verdicts(item, aim.losers);
    const onward = inQueue(item.id) ? ["Review it as it is now", () => step(0)] : ["Move on", () => step(1)];
    return [
      news && h("div.outcome.warm.news", {}, h("bdi", {}, news), button(...onward)),
      heading(item, news, queue.policy),
      sides(item, news ? [] : offered),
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
        item.dispute && hotkey("x", "Rule against the other cell", turn, { "aria-pressed": String(aim.turned) }),
        undo,
        hotkey("j", "Next", () => step(1)),
        hotkey("k", "Previous", () => step(-1)),
      ),
      item.dispute &&
        h(
          "p.faint",
          {},
          "To pay is to lose trust: the score beside each author's name, which runs from 0 to 1 and starts at 0.50.",
        ),
      context(item),
      record(queue.hints),
    ];
  }

  function listOf({ items, total }, currentId) {
    const choose = (id) => () => {
      if (!busy) select(inQueue(id));
      scrollTo(0, 0);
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
          tag(
            item.hint === "contradicts" && item.dispute.kind === "update" ? "contested update" : HINTS[item.hint][0],
            item.hint === "contradicts" ? "warm" : "grey",
          ),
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
        items.length < total && showMore(more),
      ]
    );
  }

  function key(event) {
    const verdict = item && verdicts(item, aim.losers).find((each) => each.key === event.key);
    const moves = { j: () => step(1), k: () => step(-1) };
    const handler =
      moves[event.key] ?? (!event.repeat && (verdict ? give(item, verdict) : { x: turn, u: undoLast }[event.key]));
    if (handler) handler();
    return Boolean(handler);
  }

  return { element: h("div", {}, h("h1", {}, "Review"), body), load: refresh, key };
}

const hotkey = (key, label, onclick, more) =>
  h(
    "button.quiet",
    { type: "button", "data-key": key, "aria-keyshortcuts": key, onclick, ...more },
    h("kbd", {}, key),
    label,
  );
