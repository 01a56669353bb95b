// The node's HTTP API, and the browser's token for it.

export const TOKEN = "sayso.token";

export class Refusal extends Error {}
export class Unreachable extends Error {}

/** Fires "pulse", "offline" and "signed-out". */
export const node = new EventTarget();
export const isSignedIn = () => Boolean(localStorage.getItem(TOKEN));

async function send(method, path, { body, token = localStorage.getItem(TOKEN), signal } = {}) {
  const headers = { Authorization: `Bearer ${token}` };
  const response = await fetch(path, { method, headers, signal, body: body && JSON.stringify(body) }).catch(() => {
    throw new Unreachable("The node is unreachable.");
  });
  if (response.ok) return response;
  if (response.status === 401 && token === localStorage.getItem(TOKEN)) forgetToken();
  const problem = await response.json().catch(() => null);
  throw problem?.error ? new Refusal(problem.error.message) : new Unreachable("The node is unreachable.");
}

function forgetToken() {
  localStorage.removeItem(TOKEN);
  node.dispatchEvent(new Event("signed-out"));
}

export async function get(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value ?? []].flat().map((each) => [name, each]));
  return (await send("GET", `../v1/${path}?${new URLSearchParams(pairs)}`)).json();
}

export const post = async (path, body = {}) => (await send("POST", `../v1/${path}`, { body })).json();
export const remove = async (path) => (await send("DELETE", `../v1/${path}`)).json();

export async function signIn(code) {
  localStorage.setItem(TOKEN, (await (await send("POST", "session", { token: code })).json()).token);
}

export async function signOut() {
  await send("DELETE", "session").finally(forgetToken);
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
  for (let chunk = await reader.read(); !chunk.done && !document.hidden; chunk = await reader.read()) {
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
