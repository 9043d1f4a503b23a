// Each backend's role and health, and how far a copy has come. It polls every second.

import { reporting } from "./actions.js";
import { account, call } from "./api.js";
import { button, errorState, fill, fillKeepingFocus, h, heading, listOf } from "./dom.js";
import { number } from "./format.js";

const EVERY_MS = 1000;
const HEALTH = new Map([
  ["ok", "Healthy"],
  ["filling", "Copying"],
  ["refused", "Refused"],
  ["down", "Down"],
]);

export function backendsView() {
  const list = h("div.backends");
  let drawn;

  async function load() {
    try {
      const { backends } = await call("backends");
      if (drawn === (drawn = JSON.stringify(backends))) return;
      fillKeepingFocus(list, "button", backends.toSorted((a, b) => (a.role === "off") - (b.role === "off")).map(card));
    } catch (error) {
      if (drawn !== (drawn = error.message)) fill(list, errorState(error, load));
    }
  }

  async function poll() {
    if (!document.hidden) await load();
    setTimeout(() => list.isConnected && poll(), EVERY_MS);
  }

  poll();
  const about = account.admin ? "Where memories are kept." : "Where memories are kept. An admin token sees more.";
  return { element: h("div.page", null, heading("Backends", h("p", null, about)), list), update() {} };
}

function card({ name, role, health, location, count, lag, capabilities, scopes, error }) {
  const off = role === "off";
  const toggle = reporting(() => call("backends", { action: off ? "enable" : "disable", name }));
  const facts = Object.entries({
    Memories: count != null && number(count),
    "Changes behind": role === "mirror" && health === "ok" && lag != null && number(lag),
    Scopes: scopes?.join(", "),
    Capabilities: capabilities?.join(", ").replaceAll("_", " "),
  }).filter(([, value]) => value);
  return h(
    "section.backend",
    { "data-role": role, "aria-label": name },
    h(
      "header",
      null,
      h("h2", null, name),
      h("span.role", null, role),
      health && h("span.health", { "data-health": health }, h("i.dot"), HEALTH.get(health) ?? health),
      account.admin && role !== "primary" && button(null, off ? "Enable" : "Disable", toggle),
    ),
    location && h("code", null, location),
    facts.length && listOf("dl", facts, ([title, value]) => h("div", null, h("dt", null, title), h("dd", null, value))),
    health === "filling" && lag && copying(count, lag),
    error && h("p.problem", null, error),
  );
}

const copying = (done, left) =>
  h("label.copying", null, `${number(left)} left to copy`, h("progress", { value: done, max: done + left }));
