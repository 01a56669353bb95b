// The frame: signing in, choosing the page, and keeping it live.
//
// A page is a function of the rest of its address. It returns its `element`, and any of `load` (called at first and
// whenever the memory changes), `pulse`, `key`, and `go` (for another address within the page, which then stays).

import * as api from "./api.js";
import { cellPage } from "./cell.js";
import { checkupPage } from "./checkup.js";
import { clusterPage } from "./cluster.js";
import { act, announce, drafts, toast } from "./controls.js";
import { fill, h } from "./dom.js";
import { memoryPage } from "./memory.js";
import { empty, sentence } from "./parts.js";
import { reviewPage } from "./review.js";
import { direction } from "./text.js";
import { trustPage } from "./trust.js";
import { keyPage } from "./updates.js";

const PAGES = new Map(
  Object.entries({
    review: reviewPage,
    memory: memoryPage,
    cell: cellPage,
    key: keyPage,
    checkup: checkupPage,
    trust: trustPage,
    cluster: clusterPage,
  }),
);
const main = document.querySelector("main");
const byId = (id) => document.getElementById(id);

let page, lastPulse, state;
let refreshing = false,
  stale = false;

async function route() {
  const [, name = "review", rest = ""] = location.hash.match(/^#\/([a-z-]+)[/?]?(.*)$/s) ?? [];
  document.querySelector("dialog")?.close();
  announce();
  toast();
  if (name === "sign-in") return signIn(rest);
  if (!api.isSignedIn()) return finishSignOut();
  document.querySelector("nav").hidden = byId("sign-out").hidden = false;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#/${name === "cell" ? "memory" : name}` ? "page" : null;
  }
  const make = (/^[\w%.~*+=&!'()@-]*$/.test(rest) && (name !== "cell" || rest) && PAGES.get(name)) || nowhere;
  if (page?.make === make && page.go) {
    page.go(rest);
    return load();
  }
  document.title = make === nowhere ? "sayso" : `${name[0].toUpperCase()}${name.slice(1)} · sayso`;
  const shown = (page = { make, ...make(rest) });
  const top = history.state?.top ?? 0;
  show(shown.element, loading);
  api.listen();
  if (lastPulse) shown.pulse?.(lastPulse);
  await load();
  if (shown === page) scrollTo(0, top);
}

const loading = h("p.faint.loading", {}, "Loading…");
const nowhere = () => ({ element: empty("There is no such page", back()) });
const back = () => h("a", { href: "#/review" }, "Go to the review queue");

function show(...elements) {
  main.replaceChildren(...elements);
  main.focus({ preventScroll: true });
}

/** A page that cannot be shown is tried again at every change, since its cell may be on its way. */
async function load() {
  const shown = page;
  try {
    await shown?.load?.();
    if (shown && shown === page && !shown.element.isConnected) show(shown.element);
    if (shown === page) loading.remove();
  } catch (error) {
    if (!(error instanceof api.Refusal || error instanceof api.Unreachable)) throw error;
    if (shown === page && error instanceof api.Refusal)
      fill(main, empty("That cannot be shown", sentence(error.message), " ", back()));
  }
}

async function signIn(code) {
  history.replaceState(null, "", "#/review");
  try {
    await api.signIn(code);
  } catch (error) {
    if (!api.isSignedIn()) return signedOut(empty("Sign in", sentence(error.message)));
  }
  await route();
}

const askToSignIn = (why) =>
  empty("Sign in", why, "Run ", h("code", {}, "sayso ui"), " on the node's machine, and open the link that it prints.");

/** Leaves nothing of the memory in the document. */
function signedOut(said = askToSignIn()) {
  page = lastPulse = state = undefined;
  document.querySelector("nav").hidden = byId("sign-out").hidden = byId("offline").hidden = true;
  document.querySelector("dialog")?.remove();
  for (const id of ["node", "waiting", "announced", "toast"]) fill(byId(id));
  fill(main, said);
}

async function finishSignOut() {
  if (!api.isSigningOut()) return signedOut();
  drafts.clear();
  signedOut(empty("Signing out…"));
  api.node.addEventListener("ended", () => api.isSignedIn() || signedOut(), { once: true });
  await api.finishSignOut();
  if (!api.isSigningOut() || api.isSignedIn()) return;
  const unfinished = h(
    "span.outcome.warm",
    { role: "alert" },
    "The sign-out is not complete: the node is unreachable, so this browser's token still works. ",
    "The console keeps trying while it is open, and when it is next opened.",
  );
  signedOut(askToSignIn(unfinished));
}

/** One at a time, and with a rest as long as the work, so that a busy cluster does not keep the node busy too. */
async function refresh() {
  stale = true;
  if (refreshing) return;
  refreshing = true;
  while (stale) {
    stale = false;
    const started = performance.now();
    await Promise.allSettled([load(), countWaiting()]);
    await new Promise((resolve) => setTimeout(resolve, Math.max(300, 2 * (performance.now() - started))));
  }
  refreshing = false;
}

async function countWaiting() {
  const { total } = await api.get("review", { limit: 1 });
  byId("waiting").hidden = total === 0;
  fill(byId("waiting"), total > 99 ? "99+" : total);
}

api.node.addEventListener("pulse", ({ detail: pulse }) => {
  const { node, state_hash, backlog } = pulse.status;
  byId("offline").hidden = true;
  fill(byId("node"), h("span.dot.good"), node);
  page?.pulse?.(pulse);
  lastPulse = pulse;
  if (state !== (state = `${state_hash} ${backlog === 0}`)) refresh();
});
api.node.addEventListener("offline", () => {
  state = undefined;
  byId("offline").hidden = false;
  byId("node").querySelector(".dot")?.classList.replace("good", "bad");
});
api.node.addEventListener("expired", () => signedOut(askToSignIn("Your sign-in has expired. ")));

addEventListener("hashchange", route);
addEventListener("storage", ({ key }) => key === api.TOKEN && route());
// For Back. The browser's own restoring comes before the page has its content.
history.scrollRestoration = "manual";
addEventListener("click", () => history.replaceState({ ...history.state, top: scrollY }, ""), { capture: true });
addEventListener("keydown", (event) => {
  const typing = event.target.closest?.("input, textarea, select") || document.querySelector("dialog");
  if (!typing && !event.ctrlKey && !event.metaKey && !event.altKey && page?.key?.(event)) event.preventDefault();
});
addEventListener("unhandledrejection", ({ reason }) =>
  toast(sentence(reason?.message ?? "that failed"), { bad: true }),
);
byId("sign-out").addEventListener(
  "click",
  act(() => (api.signOut(), route())),
);
addEventListener("input", ({ target }) => target.matches("textarea, input") && (target.dir = direction(target.value)));

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  fill(byId("theme"), theme === "dark" ? "Light" : "Dark");
}
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const followTheSystem = () => setTheme(localStorage.getItem("sayso.theme") ?? (prefersDark.matches ? "dark" : "light"));
prefersDark.addEventListener("change", followTheSystem);
byId("theme").addEventListener("click", () => {
  localStorage.setItem("sayso.theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  followTheSystem();
});
followTheSystem();
route();
