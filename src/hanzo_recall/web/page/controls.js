// The small pieces that every view is made of.

import { h } from "./dom.js";
import { refresh } from "./state.js";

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
  review: "M4 12l5 5L20 6",
  briefing: "M6 3h9l4 4v14H6zM10 12h5M10 16h5",
  share: "M12 15V4M7 8l5-5 5 5M5 13v7h14v-7",
  tag: "M3 4h9l9 9-8 8-10-9zM8 9v.1",
  thread: "M4 5h16v11H10l-5 4v-4H4z",
  up: "M12 19V5M6 11l6-6 6 6",
};

export const icon = (name) => h("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: ICONS[name] }));

/** `kind` is a class, and `key` a keyboard shortcut. */
export const button = (symbol, label, onclick, { kind = "plain", key } = {}) =>
  h(
    `button.${kind}`,
    { type: "button", onclick: () => onclick(), "aria-keyshortcuts": key, title: key && `Key: ${key}` },
    symbol && icon(symbol),
    label,
  );

export const iconButton = (symbol, label, onclick) =>
  h("button.icon", { type: "button", onclick: () => onclick(), title: label, "aria-label": label }, icon(symbol));

/** An element with no attributes, and one child from `draw` for each item. */
export const listOf = (name, items, draw) => h(name, null, items.map(draw));

export const heading = (title, ...about) => h("header.heading", null, h("h1", null, title), h("p", null, about));
export const text = (content, name = "p.content") => h(name, { dir: "auto" }, content);
export const command = (line) => h("code.command", null, line);
export const notice = (...content) => h("p.notice", null, icon("warning"), h("span", null, content));
export const notices = (reply) => (reply?.notices ?? []).map((line) => notice(line));

const stateBlock = (role, symbol, title, advice) =>
  h(
    "div.state",
    { role },
    icon(symbol),
    h("h2", null, title),
    advice.filter(Boolean).map((each) => h("p", null, each)),
  );

/** What is shown in place of an empty list. */
export const emptyState = (symbol, title, ...advice) => stateBlock(null, symbol, title, advice);

export const errorState = (error) =>
  stateBlock("alert", "warning", "That did not work", [error.message, button("restore", "Try again", refresh)]);

/** What `load` gave: drawn, or its error. While other results are on their way, the old ones fade. */
export const results = ({ data, error, current }, draw) =>
  h(
    "div.results",
    { "aria-busy": !current && !error && "true" },
    error && !current ? errorState(error) : data && draw(data),
  );
