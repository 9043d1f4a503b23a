// Building elements. Strings only ever become text nodes, and the page's policy forbids parsing HTML.

export const $ = (selector) => document.querySelector(selector);

/** An element from "tag.class.class", its attributes and `on…` listeners, and its children. */
export function h(name, attributes, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(key, value);
  }
  return fill(element, children);
}

/** Replaces an element's children, leaving out the falsy ones. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Like `fill`, and moves the focus to the new element that has the place of the focused one among `selector`. */
export function fillKeepingFocus(element, selector, ...children) {
  const focused = [...element.querySelectorAll(selector)].indexOf(document.activeElement);
  fill(element, children).querySelectorAll(selector)[focused]?.focus();
}

/** An element with no attributes, and one child from `draw` for each item. */
export const listOf = (name, items, draw) => h(name, null, items.map(draw));

export const heading = (title, about) => h("header.heading", null, h("h1", null, title), about);

const ICONS = {
  memories: "M4 6h16M4 12h16M4 18h10",
  activity: "M3 12h4l3-7 4 14 3-7h4",
  forgotten: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  backends: "M4 6c0-4 16-4 16 0s-16 4-16 0v12c0 4 16 4 16 0V6M4 12c0 4 16 4 16 0",
  search: "M16 16l5 5M3 10.5a7.5 7.5 0 1 0 15 0a7.5 7.5 0 1 0-15 0",
  filter: "M4 6h16M7 12h10M10 18h4",
  pin: "M12 16v6M8 3h8l-1 7 4 6H5l4-6z",
  edit: "M4 20l1-5L16 4l4 4L9 19zM13 7l4 4",
  restore: "M4 4v6h6M4.5 10A8 8 0 1 1 5 16",
  close: "M6 6l12 12M18 6L6 18",
  add: "M12 5v14M5 12h14",
  export: "M12 4v11M7 11l5 5 5-5M5 20h14",
  theme: "M12 3a9 9 0 1 0 9 9 7 7 0 0 1-9-9z",
  leave: "M10 4H5v16h5M10 12h11M17 8l4 4-4 4",
  warning: "M12 4L2 20h20zM12 10v4M12 17v.1",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  return fill(svg, path);
}

export const button = (symbol, label, onclick, kind = "plain") =>
  h(`button.${kind}`, { type: "button", onclick }, symbol && icon(symbol), label);

export const iconButton = (symbol, label, onclick) =>
  h("button.icon", { type: "button", onclick, title: label, "aria-label": label }, icon(symbol));

/** What is shown in place of an empty list. */
export function emptyState(symbol, title, ...advice) {
  const paragraphs = advice.filter(Boolean).map((each) => h("p", null, each));
  return h("div.state", null, icon(symbol), h("h2", null, title), paragraphs);
}

export function errorState(error, retry) {
  const state = emptyState("warning", "That did not work", error.message, button("restore", "Try again", retry));
  state.setAttribute("role", "alert");
  return state;
}

export const notices = (reply) => (reply.notices ?? []).map((text) => h("p.notice", null, icon("warning"), text));

let toastTimer;

export function toast(text, action) {
  const hide = () => fill($("#toast"));
  fill($("#toast"), h("div", { onclick: hide }, text, action));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(hide, 10_000);
}
