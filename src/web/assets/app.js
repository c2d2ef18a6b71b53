// Keeps a page up to date. Everything else works without a script.
"use strict";

const PAUSE_MS = 3000;
const main = document.querySelector("main");
const notice = document.getElementById("notice");
let drawn = main.innerHTML;

function say(text) {
  if (notice.textContent !== text) notice.textContent = text;
}

// A redraw must not take away what someone is typing, choosing or copying.
function isInUse() {
  const isEdited = (field) => field.value !== field.defaultValue;
  return (
    [...main.querySelectorAll("input")].some(isEdited) ||
    document.activeElement.matches("input, select") ||
    !getSelection().isCollapsed
  );
}

function redraw(fresh) {
  const identity = (element) => `${element.tagName} ${element.getAttribute("href")} ${element.ariaLabel ?? element.textContent}`;
  const focusable = () => [...main.querySelectorAll("a, button, summary, [tabindex]")];
  const focused = identity(document.activeElement);
  const opened = [...main.querySelectorAll("details[open]")].map((details) => details.id);
  drawn = fresh.innerHTML;
  main.replaceChildren(...fresh.childNodes);
  opened.forEach((id) => document.getElementById(id)?.setAttribute("open", ""));
  focusable().find((element) => identity(element) === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
  if (response.redirected) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  // A decision is about the findings that were read, so new ones never slip in under the buttons.
  const revision = (root) => root.querySelector("[name=revision]")?.value;
  if (revision(main) && revision(fresh) && revision(main) !== revision(fresh)) {
    return say("A later run has changed these findings. Reload the page to see them.");
  }
  say("");
  if (fresh.innerHTML !== drawn && !isInUse()) redraw(fresh);
}

async function keepFresh() {
  if (!document.hidden) {
    await refresh().catch(() => say("The controller is not answering, so this page may be out of date."));
  }
  setTimeout(keepFresh, PAUSE_MS);
}

if (main.hasAttribute("data-live")) setTimeout(keepFresh, PAUSE_MS);
