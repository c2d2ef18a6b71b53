// Redraws the form as it is answered, and leads through its steps. Without a script, its buttons do the same work.
"use strict";

(() => {
  const PREVIEW_PAUSE_MS = 300;
  const SIGNED_OUT = "Your sign-in has ended. Sign in again in another tab: your answers are still here.";
  const byId = (id) => document.getElementById(id);
  const idOf = (node) => node?.getAttribute?.("id");
  const form = byId("definition");
  const answers = () => new URLSearchParams(new FormData(form));
  let saved = answers().toString();

  // Changes `old` into `fresh` in place, so that the focus stays, and so does whatever was typed since `sent` left.
  function morph(old, fresh, sent) {
    if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
    const [typed, drawn, wasOpen] = [old.value, fresh.value, old.open];
    for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    morphChildren(old, fresh, sent);
    if (old.matches("details")) old.open ||= wasOpen;
    else if (old.matches("[type=radio]")) old.checked = old.value === sent.kind;
    else if (old.matches("input:not([type=hidden]), select, textarea")) {
      const isNewer = sent.answers.has(old.name) && typed !== sent.answers.get(old.name);
      const wanted = isNewer || typed.trim() === drawn.trim() ? typed : drawn;
      if (old.value !== wanted) old.value = wanted;
    }
  }

  function morphChildren(old, fresh, sent) {
    const wanted = new Set([...fresh.children].map(idOf));
    for (const child of [...old.children]) if (idOf(child) && !wanted.has(idOf(child))) child.remove();
    const kept = new Map([...old.children].map((child) => [idOf(child), child]));
    let next = old.firstChild;
    for (const node of [...fresh.childNodes]) {
      const twin = idOf(node) ? kept.get(idOf(node)) : next && !idOf(next) && next;
      if (twin?.nodeName !== node.nodeName) {
        old.insertBefore(node, next);
        continue;
      }
      // Moving an element would take its focus, so what stands before it gives way.
      while (next && next !== twin && !idOf(next)) next = dropped(next);
      if (next === twin) next = twin.nextSibling;
      else old.insertBefore(twin, next);
      morph(twin, node, sent);
    }
    while (next) next = dropped(next);
  }

  function dropped(node) {
    const after = node.nextSibling;
    node.remove();
    return after;
  }

  function focus(element) {
    const first = element.querySelector("select, textarea, input:not([type=hidden], [type=radio]), input:checked");
    (element.matches("fieldset") ? first : element).focus();
  }

  async function exchange(button) {
    const sent = answers();
    const body = new URLSearchParams([...sent, ["_do", button?.value ?? "update"]]);
    const response = await fetch("/new", { method: "POST", body });
    if (response.redirected) return say(SIGNED_OUT);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.getElementById("definition");
    if (!fresh) return say(`${page.querySelector("main p")?.textContent ?? response.statusText}. Your answers are still here.`);
    say("");
    // An outcome belongs to the answers that were sent. Only a pull request is worth telling of after they have changed.
    const now = answers();
    const isCurrent = now.toString() === sent.toString();
    if (!isCurrent && button?.value !== "save") page.getElementById("outcome")?.remove();
    const kind = now.get("kind") === sent.get("kind") ? new FormData(fresh).get("kind") : now.get("kind");
    const target = idOf(fresh.querySelector("[data-focus]"));
    const isOpened = !page.getElementById("save");
    morph(form, fresh, { answers: sent, kind });
    if (isOpened) saved = answers().toString();
    highlight();
    if (target && isCurrent) focus(byId(target));
  }

  // One request at a time, each with the answers as they are when its turn comes.
  let turn = Promise.resolve();
  let waiting = 0;
  const pressed = new Set();
  function send(button) {
    const value = button?.value;
    if (pressed.has(value)) return;
    if (button) pressed.add(value);
    waiting += 1;
    document.body.dataset.busy = "";
    turn = turn.then(async () => {
      byId("busy").textContent = button?.dataset.busy ?? "";
      await exchange(button && { value }).catch(() => say("The controller is not answering. Your answers are still here."));
      byId("busy").textContent = "";
      pressed.delete(value);
      if ((waiting -= 1) === 0) delete document.body.dataset.busy;
    });
  }

  let pause;
  form.addEventListener("input", ({ target }) => {
    byId("outcome")?.remove();
    clearTimeout(pause);
    if (target.name === "description") pause = setTimeout(send, PREVIEW_PAUSE_MS);
  });
  form.addEventListener("change", () => {
    clearTimeout(pause);
    send();
  });
  form.addEventListener("submit", (event) => {
    clearTimeout(pause);
    if (event.submitter?.value === "download") return void (saved = answers().toString());
    event.preventDefault();
    send(event.submitter?.value === "update" ? undefined : event.submitter);
  });
  addEventListener("beforeunload", (event) => {
    if (answers().toString() !== saved) event.preventDefault();
  });

  const steps = () => [...form.querySelectorAll(".step")];
  let current = -1;

  function highlight() {
    const all = steps();
    current = Math.min(current, all.length - 1);
    all.forEach((step, index) => step.classList.toggle("current", index === current));
    document.body.classList.toggle("touring", current >= 0);
    byId("tour").hidden = current < 0;
    if (current < 0) return;
    byId("tour-title").textContent = `Step ${current + 1} of ${all.length}: ${all[current].dataset.title}`;
    byId("tour-text").textContent = all[current].dataset.how;
    byId("tour-next").textContent = current === all.length - 1 ? "Done" : "Next";
  }

  function goTo(index) {
    current = index < steps().length ? index : -1;
    highlight();
    byId(current < 0 ? "show-me" : "tour-next").focus({ preventScroll: true });
    steps()[current]?.scrollIntoView();
  }

  byId("show-me").hidden = false;
  byId("show-me").addEventListener("click", () => goTo(0));
  byId("tour-back").addEventListener("click", () => goTo(Math.max(current - 1, 0)));
  byId("tour-next").addEventListener("click", () => goTo(current + 1));
  byId("tour-close").addEventListener("click", () => goTo(-1));
  document.addEventListener("keydown", ({ key, target, ctrlKey, altKey, metaKey }) => {
    const isTyping = target.matches("input:not([type=radio]), select, textarea");
    if (key === "Escape" && current >= 0 && !isTyping) goTo(-1);
    if (key?.toLowerCase() === "h" && !isTyping && !ctrlKey && !altKey && !metaKey) goTo(current + 1);
  });
})();
