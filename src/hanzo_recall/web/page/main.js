// Starts the page, and passes the browser's events to the parts that handle them.

import { render } from "./dom.js";
import { draftsAfterOtherTab } from "./drafts.js";
import { ignoreSecondClick, onKey } from "./keys.js";
import { keepingPlace } from "./scrolling.js";
import { enter, onRefused, poll } from "./session.js";
import { shell } from "./shell.js";
import { start, state, update } from "./state.js";

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
history.scrollRestoration = "manual";
start(() => keepingPlace(() => render(document.body, shell())));
addEventListener("popstate", enter);
addEventListener("refused", onRefused);
addEventListener("keydown", onKey);
addEventListener("click", ignoreSecondClick, { capture: true });
addEventListener("storage", () => state.account && update({ drafts: draftsAfterOtherTab() }));
// A page that the browser kept for Back may be from before a sign-out.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
document.addEventListener("visibilitychange", () => document.hidden || poll());
enter();
