// Each backend's role and health, and how far a copy has come. It is asked for again at every poll.

import { call } from "./api.js";
import { button, command, heading, listOf, notices, results } from "./controls.js";
import { ask } from "./dialogs.js";
import { h } from "./dom.js";
import { counted, number } from "./format.js";
import { load, once, state } from "./state.js";

const HEALTH = { ok: "Healthy", filling: "Copying", refused: "Refused", down: "Down", unknown: "Unknown" };
const SERVERS = ["postgres", "redis"];
// A mirror is always a few changes behind a busy primary, which needs no progress bar.
const USUAL_LAG = 100;

/** Each mirror also gets `peak`: its greatest lag since it was last caught up, which progress is measured against. */
async function fetch(operation, given, previous) {
  const reply = await call(operation, given);
  for (const backend of reply.backends) {
    const before = previous?.backends.find(({ name }) => name === backend.name);
    backend.peak = backend.lag ? Math.max(backend.lag, before?.peak ?? 0) : 0;
  }
  return reply;
}

export function backendsView() {
  const loaded = load("backends", "backends", {}, { fetch, revision: state.tick + state.revision });
  // During an outage, the last report must not look current. A 503 means that the server is up and its primary is not.
  const failure = loaded.error ?? (state.outage && !state.outage.status ? state.outage : null);
  const asKnown = ({ name, role, location, scopes }) => {
    const health = role === "primary" && failure.status === 503 ? "down" : "unknown";
    return { name, role, location, scopes, health: role !== "off" && health };
  };
  const list = results(loaded, (reply) => {
    const backends = failure ? reply.backends.map(asKnown) : reply.backends;
    return [
      notices(reply),
      listOf(
        "div.backends",
        backends.toSorted((a, b) => (a.role === "off") - (b.role === "off")),
        card,
      ),
    ];
  });
  const about = state.account.admin ? "Where memories are kept." : "Where memories are kept. An admin token sees more.";
  return { page: [heading("Backends", about), list] };
}

function card(backend) {
  const { name, role, health, location, count, lag, lag_at_least, peak, capabilities, scopes, error } = backend;
  const copying = lag > 0 && (health === "filling" || lag_at_least || peak > USUAL_LAG);
  const [verb, act] = role === "off" ? ["Enable", enable] : ["Disable", disable];
  const facts = Object.entries({
    Memories: count != null && number(count),
    "Changes behind": role === "mirror" && !copying && lag != null && number(lag),
    Scopes: scopes?.join(", "),
    Capabilities: capabilities?.join(", ").replaceAll("_", " "),
  }).filter(([, value]) => value);
  const shownHealth = copying ? "filling" : health;
  const label = state.pending.has(`backend ${name}`) ? "Working…" : verb;
  return h(
    "section.backend",
    { key: name, "data-role": role, "aria-label": name },
    h(
      "header",
      null,
      h("h2", null, name),
      h("span.role", null, role),
      health && h("span.health", { "data-health": shownHealth }, h("i.dot"), HEALTH[shownHealth] ?? health),
      state.account.admin && role !== "primary" && button(null, label, () => act(backend)),
    ),
    location && h("code", null, location),
    facts.length && listOf("dl", facts, ([title, value]) => h("div", null, h("dt", null, title), h("dd", null, value))),
    copying && progress(backend),
    error && h("p.problem", null, error),
  );
}

/** Until the server has counted all that is left, the bar has no value. */
const progress = ({ lag, lag_at_least, peak }) =>
  h(
    "label.copying",
    null,
    lag_at_least ? `At least ${number(lag)} left to copy, still counting` : `${number(lag)} left to copy`,
    h("progress", { max: peak, value: !lag_at_least && peak - lag }),
  );

/** The page takes no address and installs nothing, so a backend that needs either is set up by its command. */
function enable({ name }) {
  const line = `hanzo-recall enable ${name} --install${SERVERS.includes(name) ? " --set url=ADDRESS" : ""}`;
  const explain = ({ status, message }) =>
    ask({
      title: status === 403 ? `${name} is not set up yet` : `${name} was not enabled`,
      body: () => [
        status !== 403 && h("p", null, message),
        status && [h("p", null, "To set it up, run this where the server runs."), command(line)],
      ],
    });
  once(`backend ${name}`, () => call("backends", { action: "enable", name }), explain);
}

function disable({ name, role, scopes, count }) {
  const then = () => once(`backend ${name}`, () => call("backends", { action: "disable", name }));
  if (role !== "owner") return then();
  const held = `It holds ${scopes.join(", ")}${count == null ? "" : `: ${counted(count)}`}.`;
  const body = () => h("p", null, `${held} Nobody who uses this server will see them until it is enabled again.`);
  ask({ title: `Disable ${name}?`, body, confirm: "Disable", danger: true, then });
}
