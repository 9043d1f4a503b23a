// Scopes: their names, who can see each, and the control that chooses one.

import { h } from "./dom.js";
import { load, state } from "./state.js";

const OTHER = "*";

/** The counts for all that the token may read, which also name its scopes. */
export const overallCounts = () => load("overall", "facets", {}).data;

/** Only for leaving out buttons that would fail: the server decides. */
export const mayWrite = (scope) =>
  state.account.write.some(
    (grant) => grant === scope || (/(^|\/)\*$/.test(grant) && scope.startsWith(grant.slice(0, -1))),
  );

const isPrivate = (scope) => !state.account.local && `${scope}/`.startsWith(`${state.account.private}/`);

/** A project is known by the end of its address, and a token's own scopes need no name. */
export function scopeName(scope) {
  if (isPrivate(scope)) return `Private${scope.slice(state.account.private.length)}`;
  return scope.startsWith("project/") ? scope.split("/").slice(1).slice(-2).join("/") : scope;
}

/** A dot whose colour follows from the scope's name, so that it is the same everywhere. */
function scopeDot(scope) {
  const hue = [...scope].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 359, 7);
  return h("i.dot", { style: `background: oklch(0.72 0.14 ${hue})` });
}

export const scopeLabel = (scope) =>
  h("span.scope", { title: scope }, scopeDot(scope), h("bdi", null, scopeName(scope)));

export function audience(scope) {
  if (isPrivate(scope)) return "Only you can see it.";
  if (!state.account.local) return `Everyone whose token reads ${scopeName(scope)} can see it.`;
  if (scope === "global") return "Agents in every project see it.";
  if (scope.startsWith("project/")) return `Agents that work in ${scopeName(scope)} see it.`;
  return "Only an agent that asks for this scope by name sees it.";
}

function knownScopes() {
  const { account } = state;
  const granted = account.write.filter((grant) => !grant.endsWith("*") && !isPrivate(grant));
  const stored = Object.keys(state.loaded.get("overall")?.data?.scopes ?? {});
  return [...new Set([account.private, ...granted, ...(mayWrite("global") ? ["global"] : []), ...stored])];
}

export const writableScopes = () => knownScopes().filter(mayWrite);

/** The scope that a choice stands for, or why it cannot be used. A typed name means the scope that is shown so. */
export function resolveScope({ scope, typedScope }) {
  if (typedScope == null) return { scope };
  const name = typedScope.trim();
  const word = name.toLowerCase();
  const alike = knownScopes().filter((each) => [each, scopeName(each)].some((its) => its.toLowerCase() === word));
  const chosen = alike.includes(name) ? name : (alike[0] ?? (word === "global" ? word : name));
  if (!name) return { problem: "Type the scope's name." };
  if (alike.length > 1 && chosen !== name)
    return { problem: `That fits ${alike.join(" and ")}. Choose from the list.` };
  if (!alike.length && ["project", "session", "private"].includes(word))
    return { problem: `“${name}” stands for another scope. Choose that from the list.` };
  if (mayWrite(chosen)) return { scope: chosen };
  const groups = state.account.write.filter((grant) => grant.endsWith("*"));
  return { problem: `Your token cannot write to ${name}. A new scope must be under ${groups.join(" or ")}.` };
}

/** `choice` has `scope`, and `typedScope` while a new name is being typed. `choose` gets the changes to it. */
export function scopePicker(id, choice, choose) {
  const scopes = [...new Set([...writableScopes(), choice.scope])];
  const namesakes = Map.groupBy(scopes, scopeName);
  const label = (scope) => (namesakes.get(scopeName(scope)).length > 1 ? scope : scopeName(scope));
  const typing = choice.typedScope != null;
  const { scope, problem } = resolveScope(choice);
  const onchange = ({ target: { value } }) =>
    choose(value === OTHER ? { typedScope: "" } : { scope: value, typedScope: null });
  return [
    h("label", { for: id }, "Scope"),
    h(
      "select",
      { id, onchange, value: typing ? OTHER : choice.scope, "aria-describedby": `${id}-audience` },
      scopes.map((each) => h("option", { key: each, value: each }, label(each))),
      state.account.write.some((grant) => grant.endsWith("*")) && h("option", { value: OTHER }, "Another…"),
    ),
    typing &&
      h("input.typed", {
        "aria-label": "Its name",
        value: choice.typedScope,
        oninput: ({ target }) => choose({ typedScope: target.value }),
      }),
    h("p.hint.audience", { id: `${id}-audience`, "aria-live": "polite" }, problem ?? audience(scope)),
  ];
}
