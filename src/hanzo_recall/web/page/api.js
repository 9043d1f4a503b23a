// Calls to the server. The token stays in this tab's session storage.

const failure = (message, status) => Object.assign(new Error(message), { status });

/** Fails with an error that has the reply's `status`, or none if no reply came. */
export async function request(path, options = {}) {
  const headers = { Authorization: `Bearer ${sessionStorage.token ?? ""}`, "Content-Type": "application/json" };
  const response = await fetch(path, { headers, ...options }).catch(({ name }) => {
    throw failure(name === "TimeoutError" ? "The server is not answering." : "The server cannot be reached.");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  if (response.status === 401) dispatchEvent(new CustomEvent("refused", { detail: headers.Authorization }));
  if (!error && response.status >= 502) throw failure("The server cannot be reached behind its proxy.");
  throw failure(error ?? `The server answered ${response.status}.`, response.status);
}

export const post = async (path, body, signal) =>
  (await request(path, { method: "POST", body: JSON.stringify(body), signal })).json();

export const call = (operation, given = {}) => post(`api/${operation}`, given);
