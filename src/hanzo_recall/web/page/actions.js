// The changes that take one click, each with a way back.

import { change } from "./api.js";
import { button, toast } from "./dom.js";
import { go } from "./place.js";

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
  toast(
    "Forgotten. It can be restored for 30 days.",
    button("restore", "Undo", () => restore({ id })),
  );
});
