// Views describe elements with `h`, and `render` changes only what differs, so focus and scrolling are left alone.
// Strings only ever become text nodes, and the page's policy forbids parsing HTML.

const SVG = "http://www.w3.org/2000/svg";
const described = new WeakMap();
const mounted = [];

export const $ = (selector) => document.querySelector(selector);

/**
 * Describes an element by "tag.class.class", its attributes and `on…` listeners, and its children.
 * Falsy children are left out. `key` tells it from its siblings, and `mount` is called once it is in the page.
 */
export const h = (name, props, ...children) => ({ name, props: props ?? {}, children: flattened(children) });

export function render(parent, ...children) {
  patchChildren(parent, flattened(children));
  for (const call of mounted.splice(0)) call();
}

const flattened = (children) => children.flat(Infinity).filter(Boolean);
const identity = (item) => (typeof item === "object" ? `${item.name} ${item.props.key ?? item.props.id}` : "");

function patchChildren(parent, items) {
  const spare = Map.groupBy(parent.childNodes, (node) => identity(described.get(node)));
  const nodes = items.map((item) => spare.get(identity(item))?.shift() ?? create(item));
  for (const unused of spare.values()) for (const node of unused) node.remove();
  let next = parent.firstChild;
  nodes.forEach((node, at) => {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    if (node instanceof Element) patch(node, items[at]);
    else if (node.data !== String(items[at])) node.data = items[at];
  });
}

function create(item) {
  if (typeof item !== "object") return document.createTextNode("");
  const [tag, ...classes] = item.name.split(".");
  const element = ["svg", "path"].includes(tag) ? document.createElementNS(SVG, tag) : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  if (item.props.mount) mounted.push(() => item.props.mount(element));
  return element;
}

function patch(element, item) {
  const old = described.get(element)?.props ?? {};
  described.set(element, item);
  patchChildren(element, item.children);
  for (const name of Object.keys({ ...old, ...item.props })) {
    const value = item.props[name];
    if (name === "checked") element.checked = value;
    else if (value === old[name] || name === "key" || name === "mount") continue;
    else if (name.startsWith("on")) element[name] = value;
    else if (name === "style") element.style.cssText = value ?? "";
    else if (name === "value" && element.matches("input, textarea, select")) setValue(element, value);
    else if (value === false || value == null) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
}

/** Setting the value that a field has already would move its caret, or wipe a half-typed date. */
function setValue(field, value = "") {
  if (field.value !== value) field.value = value;
}
