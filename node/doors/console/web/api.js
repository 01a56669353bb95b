// The node's HTTP API, and the browser's token for it.

export const TOKEN = "sayso.token";
const ENDING = "sayso.ending"; // A token that was signed out, until the node has been told.

export class Refusal extends Error {}
export class Unreachable extends Error {}

/** Fires "pulse", "offline", "expired", and "ended" once the node knows of a sign-out. */
export const node = new EventTarget();
export const isSignedIn = () => Boolean(localStorage.getItem(TOKEN));

async function send(method, path, { body, token = localStorage.getItem(TOKEN), signal } = {}) {
  const headers = { Authorization: `Bearer ${token}` };
  const response = await fetch(path, { method, headers, signal, body: body && JSON.stringify(body) }).catch(() => {
    throw new Unreachable("The node is unreachable.");
  });
  if (response.ok) return response;
  if (response.status === 401 && token && token === localStorage.getItem(TOKEN)) {
    localStorage.removeItem(TOKEN);
    node.dispatchEvent(new Event("expired"));
  }
  const problem = await response.json().catch(() => null);
  if (!problem?.error) throw new Unreachable("The node is unreachable.");
  throw Object.assign(new Refusal(problem.error.message), { status: response.status });
}

/** An answer that arrives after a sign-out is not shown. */
async function call(method, path, body) {
  const answer = await (await send(method, `../v1/${path}`, { body })).json();
  if (!isSignedIn()) throw new Refusal("You are signed out.");
  return answer;
}

export function get(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value ?? []].flat().map((each) => [name, each]));
  return call("GET", `${path}?${new URLSearchParams(pairs)}`);
}

export const post = (path, body = {}) => call("POST", path, body);
export const remove = (path) => call("DELETE", path);

export async function signIn(code) {
  const { token } = await (await send("POST", "session", { token: code })).json();
  await finishSignOut();
  localStorage.setItem(TOKEN, token);
}

export function signOut() {
  localStorage.setItem(ENDING, localStorage.getItem(TOKEN));
  localStorage.removeItem(TOKEN);
}

export const isSigningOut = () => Boolean(localStorage.getItem(ENDING));
let retry;

/** The token works until the node has heard of the sign-out, so this keeps trying. */
export async function finishSignOut() {
  clearTimeout(retry);
  const token = localStorage.getItem(ENDING);
  try {
    if (token) await send("DELETE", "session", { token, signal: AbortSignal.timeout(3000) });
  } catch (error) {
    if (error.status !== 401) return void (retry = setTimeout(finishSignOut, 1000));
  }
  localStorage.removeItem(ENDING);
  node.dispatchEvent(new Event("ended"));
}

const SILENCE_MS = 8000; // The node speaks every two seconds.
let listening = false;

/** EventSource cannot send a token, so the stream is read by hand. */
export async function listen() {
  if (listening) return;
  listening = true;
  while (isSignedIn()) {
    // A browser allows six connections to a host, so a tab that nobody sees gives its own up.
    if (!document.hidden) await readEvents().catch(() => {});
    if (isSignedIn() && !document.hidden) node.dispatchEvent(new Event("offline"));
    await new Promise((resolve) => setTimeout(resolve, document.hidden ? 300 : 1000));
  }
  listening = false;
}

async function readEvents() {
  const silence = new AbortController();
  let timer = setTimeout(() => silence.abort(), SILENCE_MS);
  const response = await send("GET", "../v1/events", { signal: silence.signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let chunk = await reader.read(); !chunk.done && !document.hidden && isSignedIn(); chunk = await reader.read()) {
    clearTimeout(timer);
    timer = setTimeout(() => silence.abort(), SILENCE_MS);
    const events = (unread + chunk.value).split("\n\n");
    unread = events.pop();
    for (const event of events) {
      node.dispatchEvent(new CustomEvent("pulse", { detail: JSON.parse(event.slice("data: ".length)) }));
    }
  }
  silence.abort();
}
