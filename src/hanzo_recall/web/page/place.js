// Where the user is: the view, the filters and the open memory. It lives in the URL, so Back and links work.

export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function link(changes) {
  const entries = Object.entries({ ...place(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(entries)}`;
}

export function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", link(changes));
  dispatchEvent(new Event("hashchange"));
}
