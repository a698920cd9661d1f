// Keeps a conversation's page live. The server renders everything but the tokens of a reply.
import { addCopyButtons } from "./copy.js";

const byId = (id) => document.getElementById(id);
const state = () => byId("tail").dataset;
const drafts = new Map(); // run id -> {id, text} of the reply being written
let cursor = state().cursor;
let stream, shownSearch;
let queue = Promise.resolve(); // one request at a time, so that an old page never replaces a newer one
let refreshQueued = false;
let sending = false;

function nameTheBranch(method) {
  const address = new URL(state().address, location);
  const now = new URLSearchParams(location.search);
  if (method === "replaceState" && !state().run && [null, state().head].includes(now.get("head"))) {
    // The same branch, so keep the place in it.
    for (const name of ["at", "before", "after"]) if (now.has(name)) address.searchParams.set(name, now.get(name));
    address.hash = location.hash;
  }
  history[method](null, "", address);
  shownSearch = location.search;
}

function showDraft() {
  if (byId("draft")) byId("draft").textContent = drafts.get(state().run)?.text ?? "";
}

// Cards that did not change stay, with whatever is open or typed in them, and so do older pages.
function mergeCards(fresh) {
  const cards = byId("cards");
  const first = fresh.querySelector(".card");
  const joint = first && byId(first.id);
  const joins = joint?.dataset.version === first?.dataset.version && joint;
  let old = joins || cards.firstElementChild;
  const incoming = [...fresh.children].filter((each) => !(joins && each.matches(".older")));
  while (old && incoming.length && old.dataset.version && old.dataset.version === incoming[0].dataset.version) {
    incoming.shift();
    old = old.nextElementSibling;
  }
  while (old?.nextElementSibling) old.nextElementSibling.remove();
  old?.remove();
  cards.append(...incoming);
  htmx.process(cards);
  const said = incoming.filter((each) => each.matches(".other")).at(-1);
  const words = said?.querySelector(".open .asks") ?? said?.querySelector(":scope > .text");
  if (words) byId("announcer").textContent = words.textContent;
  return incoming.length;
}

function show(page, method) {
  const head = state().head;
  if (mergeCards(page.getElementById("cards"))) drafts.delete(state().run);
  for (const part of document.querySelectorAll("[data-live]:not([open])")) part.replaceWith(page.getElementById(part.id));
  document.title = page.title;
  nameTheBranch(method);
  showDraft();
  addCopyButtons();
  if (!state().run && (head !== state().head || byId("tree").dataset.stale)) htmx.trigger("#tree", "changed");
  byId("tree").dataset.stale = state().run ?? "";
  document.dispatchEvent(new Event("threadfold:redrawn"));
}

async function load(url, options) {
  const response = await fetch(url, options);
  return [response, new DOMParser().parseFromString(await response.text(), "text/html")];
}

function refresh() {
  if (refreshQueued || document.querySelector(".newer")) return; // the reader is further up the branch
  refreshQueued = true;
  queue = queue.then(async () => {
    refreshQueued = false;
    const [response, page] = await load(state().refresh);
    if (response.ok && page.getElementById("tail")) show(page, "replaceState");
  }).catch(() => {}); // the stream reconnects and asks again
}

function report(text) {
  const line = Object.assign(document.createElement("p"), { className: "problem", textContent: text });
  byId("problem").replaceChildren(...(text ? [line] : []));
}

async function send(form, body) {
  const [response, page] = await load(form.action, { method: "POST", body });
  if (!response.ok || !page.getElementById("tail")) {
    const reason = page.querySelector("#problem, #refusal")?.textContent;
    return report(reason || "That was not sent. Copy your text, and reload the page.");
  }
  report("");
  byId("notices").replaceChildren(...page.getElementById("notices").children);
  const box = byId("composer").content;
  if (form.id === "composer" && box.value.startsWith(body.get("content"))) box.value = box.value.slice(body.get("content").length);
  for (const open of document.querySelectorAll(".edit[open]")) open.open = false;
  show(page, form.id === "stop" ? "replaceState" : "pushState");
  byId("scroller").classList.remove("from-top");
  byId("scroller").scrollTop = 0;
  box.focus();
}

document.addEventListener("submit", (event) => {
  if (!event.target.matches("[data-turn]")) return;
  event.preventDefault();
  if (sending) return; // a double click
  sending = true;
  const fields = new FormData(event.target, event.submitter);
  const body = event.target.enctype === "multipart/form-data" ? fields : new URLSearchParams(fields);
  queue = queue
    .then(() => send(event.target, body))
    .catch(() => report("The server cannot be reached. Your text is still here."))
    .finally(() => (sending = false));
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || !event.target.matches("textarea")) return;
  event.preventDefault();
  if (!state().run) event.target.form.requestSubmit();
});

// Browsers allow six connections to a host, so only a visible tab holds one.
function listen() {
  stream?.close();
  if (document.hidden) return;
  stream = new EventSource(`${state().events}?last_event_id=${cursor}`);
  stream.addEventListener("token", (event) => {
    const token = JSON.parse(event.data);
    const draft = drafts.get(token.run_id);
    drafts.set(token.run_id, { id: token.message_id, text: (draft?.id === token.message_id ? draft.text : "") + token.content });
    showDraft();
  });
  for (const name of ["message", "status"]) {
    stream.addEventListener(name, (event) => {
      cursor = event.lastEventId || cursor;
      refresh();
    });
  }
  stream.addEventListener("error", (event) => {
    if (event.target.readyState === EventSource.CLOSED) setTimeout(listen, 5000); // a refusal, such as a 503
  });
}

document.addEventListener("visibilitychange", listen);
addEventListener("popstate", () => location.search !== shownSearch && location.reload());
byId("tree").addEventListener("htmx:afterSettle", (event) => {
  if (event.detail.requestConfig.elt.id === "tree") [...event.target.querySelectorAll("[aria-current]")].at(-1)?.scrollIntoView({ block: "nearest" });
});
nameTheBranch("replaceState");
listen();
