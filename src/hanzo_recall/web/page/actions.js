// One-click actions on a memory, each of which can be undone.

import { change } from "./api.js";
import { button, toast } from "./dom.js";
import { go } from "./place.js";

/** Wraps an async action, so that a failure shows as a toast. */
export const reporting =
  (action) =>
  (...given) =>
    action(...given).catch((error) => toast(error.message));

export const pin = reporting(async ({ id, pinned }) => {
  await change("update", { id, pinned: !pinned });
  toast(pinned ? "Unpinned." : "Pinned.");
});

export const restore = reporting(async ({ id }) => {
  await change("restore", { ids: [id] });
  toast("Restored.");
});

export const forget = reporting(async ({ id }) => {
  await change("forget", { ids: [id] });
  go({ id: "" });
  const undo = button("restore", "Undo", () => restore({ id }));
  toast("Forgotten. It can be restored for 30 days.", undo);
});
