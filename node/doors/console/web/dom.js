// Elements are made here and nowhere else, and a string only ever becomes a text node.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const [key, each] of Object.entries(value)) element.style.setProperty(key, each);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** h("a.quiet", { href }, "text") */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, children);
}

export function svg(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return build(element, { class: classes.join(" ") || null, ...attributes }, children);
}

/** Replaces what is in a container, and keeps what was open, the scrolling and the keyboard's focus as they were. */
export function fill(container, ...children) {
  const identity = (element) => element.dataset.key ?? element.getAttribute("href") ?? element.textContent;
  const keyed = () => [...container.querySelectorAll("[data-key]")];
  const before = new Map(keyed().map((each) => [each.dataset.key, { open: each.open, top: each.scrollTop }]));
  const focused = container.contains(document.activeElement) && document.activeElement !== container;
  const was = focused && identity(document.activeElement);
  container.replaceChildren(...present(children));
  for (const each of keyed()) {
    const { open, top } = before.get(each.dataset.key) ?? {};
    if (open) each.open = true;
    if (top) each.scrollTop = top;
  }
  if (focused) {
    const again = [...container.querySelectorAll("a, button, summary, [tabindex]")].find(
      (each) => identity(each) === was,
    );
    if (!again) container.tabIndex = -1;
    (again ?? container).focus({ preventScroll: true });
  }
}

/** Draws again only when the data differs, so that a live update leaves selections and scrolling alone. */
export function drawn(container, draw) {
  let last;
  return (...data) => {
    const now = JSON.stringify(data);
    if (now !== last) fill(container, draw(...data));
    last = now;
  };
}

/** Of several requests that overlap, only the last to start is drawn, or fails. */
export function latestOnly(request, draw) {
  let started = 0;
  return (...given) => {
    const mine = ++started;
    return request(...given).then(
      (answer) => mine === started && draw(answer),
      (error) => mine === started && Promise.reject(error),
    );
  };
}

/** Those that are filled in, without the spaces round them. */
export const fieldsOf = (form) =>
  Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value));
