// Keeps the Steps view live, and follows its links without losing the place in the timeline.
import { morph } from "./conversation/morph.js";
import { UNREACHABLE, needsLogin, parse, problemLine, reasonIn } from "./site/failures.js";

const RECONNECT_MS = 5000;
const PAUSE_MS = 500; // between redraws, while an agent writes faster than anyone can read
const byId = (id) => document.getElementById(id);
let queue = Promise.resolve(); // one request at a time, so that an old page never replaces a newer one
let refreshQueued = false;
let stream, reconnection;

async function load(address) {
  const response = await fetch(address);
  if (needsLogin(response.status, response.url)) return location.assign(address);
  const page = parse(await response.text());
  byId("problem").replaceChildren(...(response.ok ? [] : [problemLine(reasonIn(page, response.status))]));
  if (!response.ok) return;
  byId("main").dataset.cursor = page.getElementById("main").dataset.cursor;
  for (const id of ["bar", "timeline"]) morph(byId(id), page.getElementById(id));
  // The same step stays, with the folds that were opened in it.
  const fresh = page.getElementById("step");
  if (fresh.dataset.version !== byId("step").dataset.version) byId("step").replaceWith(fresh);
  htmx.process(document.body);
}

function enqueue(work) {
  queue = queue.then(work).catch(() => byId("problem").replaceChildren(problemLine(UNREACHABLE)));
}

const firstRow = () => document.querySelector("#timeline li")?.id;

// On a phone the timeline has no scroll bar of its own, and this would move the whole page.
function showChosenRow() {
  const scrolls = byId("timeline").scrollHeight > byId("timeline").clientHeight;
  if (scrolls) document.querySelector("#timeline [aria-current]")?.scrollIntoView({ block: "center" });
}

function go(address) {
  enqueue(async () => {
    history.pushState(null, "", address);
    byId("step").dataset.version = ""; // its links carry the address that it was drawn for
    const first = firstRow();
    await load(address);
    if (firstRow() !== first) showChosenRow(); // it is another page of the timeline
    if (location.hash === "#step") byId("step").scrollIntoView({ block: "start" });
  });
}

function refresh() {
  if (refreshQueued) return;
  refreshQueued = true;
  enqueue(async () => {
    refreshQueued = false;
    await load(location.href);
  });
  queue = queue.then(() => new Promise((resolve) => setTimeout(resolve, PAUSE_MS)));
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-pane]");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    go(link.href);
  } else if (event.target.closest("#step summary")) {
    history.replaceState(null, "", byId("step").dataset.address); // newer steps must not take this one away
  }
});
document.addEventListener("change", ({ target }) => {
  if (target.matches("#channel-form select")) target.form.requestSubmit();
});
addEventListener("popstate", refresh);

// Browsers allow six connections to a host, so only a visible tab holds one.
function listen() {
  clearTimeout(reconnection);
  stream?.close();
  if (document.hidden) return;
  const { events, cursor } = byId("main").dataset;
  stream = new EventSource(`${events}?last_event_id=${cursor}`);
  for (const name of ["step", "status"]) stream.addEventListener(name, refresh);
  stream.addEventListener("error", () => {
    if (stream.readyState === EventSource.CLOSED) reconnection = setTimeout(listen, RECONNECT_MS);
  });
}

document.addEventListener("visibilitychange", listen);
showChosenRow();
listen();
