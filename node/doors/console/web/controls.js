// Buttons, dialogs and messages. Everything that changes the memory goes through `act`.

import { fill, h } from "./dom.js";
import { sentence } from "./parts.js";

export const DOUBLE_MS = 400; // A second press this soon is a slip of the hand.
const NEAR_PX = 30;

export const announce = (...said) => fill(document.getElementById("announced"), said);

let toastTimer;

export function toast(said, { undo, bad } = {}) {
  const place = document.getElementById("toast");
  const back = undo && h("button", { type: "button", onclick: undo }, "Undo");
  fill(place, said && h(bad ? "p.bad" : "p", {}, h("span", { onclick: () => toast() }, said), back));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(place), bad || undo ? 10_000 : 4000);
}

// By the second click of a double, the first may have put something else under the pointer. So the second is dropped
// before it reaches anything. A finger's taps are not counted in `detail`.
let lastClick, acted;
addEventListener(
  "click",
  (event) => {
    const near = acted && Math.hypot(event.clientX - acted.clientX, event.clientY - acted.clientY) < NEAR_PX;
    if (near && (event.detail > 1 || event.timeStamp - acted.timeStamp < DOUBLE_MS)) {
      event.preventDefault();
      event.stopImmediatePropagation();
    } else [lastClick, acted] = [event.detail ? event : undefined, undefined];
  },
  { capture: true },
);
for (const name of ["keydown", "input"]) addEventListener(name, () => (lastClick = acted = undefined), true);
addEventListener(
  "keydown",
  (event) => event.repeat && event.key === "Enter" && event.target.matches("button") && event.preventDefault(),
);

/** A handler that runs once at a time and once for a double click, and shows what goes wrong. */
export function act(work, complain = (said) => toast(said, { bad: true })) {
  let busy = false;
  return async (event) => {
    event?.preventDefault();
    if (busy) return;
    const control = event?.submitter ?? event?.currentTarget;
    [busy, acted] = [true, lastClick];
    control?.setAttribute("aria-busy", "true");
    try {
      await work(event);
    } catch (error) {
      complain(sentence(error.message));
    } finally {
      busy = false;
      control?.removeAttribute("aria-busy");
    }
  };
}

export const button = (label, work, kind = "") => h(`button${kind}`, { type: "button", onclick: act(work) }, label);
export const showMore = (onclick, label = "Show more") => h("button", { type: "button", onclick }, label);

export const drafts = new Map();

/**
 * The dialog stays open until `submit` succeeds. With a `draft` name, what was typed comes back the next time, unless
 * it was sent or cancelled: Escape, Back and an expired sign-in lose nothing.
 */
export function dialog(title, body, verb, submit, { grave, draft } = {}) {
  const problem = h("p.problem", { role: "alert" });
  const finish = () => {
    drafts.delete(draft);
    box.close();
  };
  const send = act(
    () => submit(form).then(finish),
    (said) => (box.open ? fill(problem, said) : toast(said, { bad: true })),
  );
  const startAgain = () => {
    drafts.delete(draft);
    restored.remove();
    form.elements[0].focus();
  };
  const restored = h(
    "p.outcome.heading",
    {},
    "This is the draft that you left unsent.",
    h("button.quiet", { type: "reset" }, "Discard it"),
  );
  const form = h(
    "form",
    { onsubmit: send, onreset: startAgain },
    h("h2", {}, title),
    body,
    problem,
    h(
      "div.actions",
      {},
      h("button", { type: "button", autofocus: grave, onclick: finish }, "Cancel"),
      h(grave ? "button.grave" : "button.main", {}, verb),
    ),
  );
  const box = h("dialog", { "aria-label": title, onclose: () => box.remove() }, form);
  document.body.append(box);
  if (drafts.has(draft)) {
    for (const [name, value] of drafts.get(draft)) {
      form.elements[name].value = value;
      form.elements[name].dispatchEvent(new Event("input", { bubbles: true }));
    }
    problem.before(restored);
  }
  if (draft) form.addEventListener("input", () => drafts.set(draft, new FormData(form)));
  box.showModal();
  return box;
}
