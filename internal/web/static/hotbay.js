// Keeps a page up to date, and sends its forms without leaving it. Every page works without this.
"use strict";

const release = new URL(document.currentScript.src).search.slice(1);
// The server sends a beat every 3 s.
const silenceLimit = 10_000;
const retryDelay = 1000;

const byId = (id) => document.getElementById(id);

// Updating

// morph makes a node like another, and keeps focus, selection, scrolling and what has been typed.
function morph(node, next) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    morphText(node, next.data);
    return;
  }
  if (node.matches("[data-part], [data-field]")) {
    return;
  }
  const isOwn = (name) => name === "open" || name === "aria-busy";
  for (const name of node.getAttributeNames()) {
    if (!next.hasAttribute(name) && !isOwn(name)) {
      node.removeAttribute(name);
    }
  }
  for (const { name, value } of next.attributes) {
    if (node.getAttribute(name) !== value) {
      node.setAttribute(name, value);
    }
  }
  morphChildren(node, next);
}

function morphText(node, text) {
  if (!text.startsWith(node.data)) {
    node.data = text;
  } else if (text.length > node.length) {
    node.appendData(text.slice(node.length));
  }
}

// morphChildren pairs children by their ids, and those that have none by their order.
function morphChildren(parent, next) {
  const keyOf = (node) => node.nodeName + "#" + (node.getAttribute?.("id") ?? "");
  const old = new Map();
  for (const child of parent.childNodes) {
    if (!child.matches?.("[data-refusal]")) {
      old.set(keyOf(child), [...(old.get(keyOf(child)) ?? []), child]);
    }
  }
  const wanted = [...next.childNodes].map((child) => {
    const match = old.get(keyOf(child))?.shift();
    if (match) {
      morph(match, child);
    }
    return match ?? child;
  });
  [...old.values()].flat().forEach((child) => child.remove());
  // Moving a node would take its focus, so the others move around that one.
  let at = parent.firstChild;
  for (const child of wanted) {
    if (child === at || child.contains(document.activeElement)) {
      at = child.nextSibling;
    } else {
      parent.insertBefore(child, at);
    }
  }
}

const isAtEnd = (box) => box.scrollHeight - box.scrollTop - box.clientHeight < 8;

// follow scrolls the output to its end after a change, unless the reader has scrolled up.
function follow(change) {
  const before = document.querySelector("[data-follow]");
  const following = !before || isAtEnd(before);
  change();
  const box = document.querySelector("[data-follow]");
  if (box && (following || box !== before)) {
    box.scrollTop = box.scrollHeight;
  }
}

// parts has the latest HTML by name, since a slot may appear after its part has come.
const parts = new Map();
const shown = new WeakMap();

function showParts() {
  for (const name of ["main", ...parts.keys()]) {
    const slot = byId("part-" + name);
    if (slot && shown.get(slot) !== parts.get(name)) {
      const next = document.createElement("template");
      next.innerHTML = parts.get(name);
      morphChildren(slot, next.content);
      shown.set(slot, parts.get(name));
    }
  }
}

// The connection

let source;
let timer;
let heard = new Date();

function showConnection(problem) {
  byId("live").hidden = Boolean(problem);
  byId("lost").hidden = !problem;
  document.body.classList.toggle("stale", Boolean(problem));
  if (byId("lost").textContent !== problem) {
    byId("lost").textContent = problem;
  }
}

function disconnect() {
  clearTimeout(timer);
  source?.close();
}

function lose(why, delay) {
  disconnect();
  // A wall screen may be cut off for days, and the page's other times may be of another zone.
  const since = heard.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });
  showConnection(`${why} This is how things were on ${since}. Trying again…`);
  timer = setTimeout(connect, delay);
}

const loseConnection = () => lose("The connection to the scheduler is lost.", retryDelay);

function expectBeat() {
  clearTimeout(timer);
  timer = setTimeout(loseConnection, silenceLimit);
}

// connect leaves a hidden tab alone, since a browser has only six connections to a host.
function connect() {
  disconnect();
  byId("lag").textContent = "";
  if (document.hidden) {
    byId("live").hidden = true;
    return;
  }
  source = new EventSource(location.pathname + location.search);
  expectBeat();
  source.addEventListener("error", loseConnection);
  source.addEventListener("refused", (event) => lose(event.data, silenceLimit));
  source.addEventListener("logged-out", reload);
  source.addEventListener("lag", (event) => (byId("lag").textContent = event.data && `(${event.data})`));
  source.addEventListener("beat", (event) => {
    heard = new Date();
    expectBeat();
    if (event.data !== release) {
      reload();
    }
  });
  source.addEventListener("part", (event) => {
    const [name] = event.data.split("\n", 1);
    parts.set(name, event.data.slice(name.length + 1));
    follow(showParts);
    document.querySelectorAll("form[data-action]").forEach(showCommand); // a chosen option may have gone
    if (name === "main") {
      showConnection("");
    }
  });
}

function reload() {
  disconnect();
  location.reload();
}

// Forms

const shellWord = (word) => (/^[\w./:,=+@%-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

// showCommand keeps a form's command in step with its fields. An option may bring its own words.
function showCommand(form) {
  for (const span of form.querySelectorAll("[data-field]")) {
    const field = form.elements.namedItem(span.dataset.field);
    let words = [span.dataset.flag, field.value.trim() && shellWord(field.value.trim())];
    if (field.type === "checkbox") {
      words = field.checked ? [span.dataset.flag] : [];
    } else if (field.selectedOptions?.[0]?.dataset.words) {
      words = [field.selectedOptions[0].dataset.words];
    } else if (!words[1]) {
      words = [];
    }
    const text = words.filter(Boolean).join(" ");
    if (span.textContent !== text) {
      span.textContent = text; // this ends a selection
    }
  }
}

let toastTimer;

function toast(message) {
  byId("toast").textContent = message;
  byId("toast").className = "shown";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").className = ""), 4000 + 50 * message.length);
}

function showRefusal(form, message) {
  const note = document.createElement("p");
  note.className = "notice bad";
  note.role = "alert";
  note.dataset.refusal = "";
  note.textContent = message;
  form.append(note);
}

async function send(form) {
  if (form.ariaBusy) {
    return;
  }
  form.ariaBusy = "true";
  form.querySelector("[data-refusal]")?.remove();
  try {
    const answer = await fetch(form.getAttribute("action"), {
      method: "POST",
      headers: { Accept: "application/json" },
      body: new URLSearchParams(new FormData(form)),
    });
    const { message, next } = await answer.json();
    if (!answer.ok) {
      showRefusal(form, message);
    } else if (next) {
      location.assign(next);
    } else {
      toast(message);
    }
  } catch {
    showRefusal(form, "The scheduler has not answered, so this may or may not have been done.");
  } finally {
    form.ariaBusy = null;
  }
}

let searchTimer;

// search changes the page's URL, and lets the events of that bring the results.
function search(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value)).toString();
  history.replaceState(null, "", location.pathname + (query && "?" + query));
  connect();
}

document.addEventListener("submit", (event) => {
  if (event.target.matches("[data-action]")) {
    event.preventDefault();
    send(event.target);
  }
});

document.addEventListener("input", ({ target: { form } }) => {
  if (form?.matches("[role=search]")) {
    clearTimeout(searchTimer);
    searchTimer = setTimeout(search, 200, form);
  } else if (form) {
    showCommand(form);
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && byId("q") && !event.target.matches("input, select")) {
    event.preventDefault();
    byId("q").focus();
  }
});

document.querySelector("form[data-at-once]")?.submit();
document.querySelector("[data-follow]")?.scrollTo(0, 1e9);
if (document.body.matches("[data-live]")) {
  document.addEventListener("visibilitychange", connect);
  connect();
}
