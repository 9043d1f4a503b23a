// Calls to the server. The token stays in this tab's session storage.

/** The reply to `whoami`. */
export const account = {};

export async function request(path, options = {}) {
  const headers = { Authorization: `Bearer ${sessionStorage.token ?? ""}`, "Content-Type": "application/json" };
  const response = await fetch(path, { headers, ...options }).catch(() => {
    throw new Error("The server cannot be reached. Check that it is still running.");
  });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("signedout"));
  const { error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `The server answered ${response.status}.`), { status: response.status });
}

export const post = async (path, body) => (await request(path, { method: "POST", body: JSON.stringify(body) })).json();
export const call = (operation, given = {}) => post(`api/${operation}`, given);

/** Runs an operation that changes memories, and tells the views. */
export async function change(operation, given) {
  const reply = await call(operation, given);
  dispatchEvent(new Event("changed"));
  return reply;
}

/** Only for leaving out buttons that would fail: the server decides. */
export const mayWrite = (scope) =>
  account.write.some((grant) => grant === scope || (/(^|\/)\*$/.test(grant) && scope.startsWith(grant.slice(0, -1))));

/** Makes a loader that shows only its latest call's outcome, however the replies are ordered. */
export function latestOnly() {
  let latest = 0;
  return async (promise, show, fail) => {
    const turn = ++latest;
    const outcome = await promise.then(
      (reply) => () => show(reply),
      (error) => () => fail(error),
    );
    if (turn === latest) outcome();
  };
}
