// Keeps the Steps view live, and follows its links without losing the place in the timeline.
import { morph } from "./conversation/morph.js";
import { followEvents } from "./site/events.js";
import { UNREACHABLE, loginAddress, loginOffer, needsLogin, parse, problemLine, reasonIn } from "./site/failures.js";

const PAUSE_MS = 500; // between redraws, while an agent writes faster than anyone can read
const byId = (id) => document.getElementById(id);
let queue = Promise.resolve(); // one request at a time, so that an old page never replaces a newer one
let refreshQueued = false;

const report = (...content) => byId("problem").replaceChildren(problemLine(...content));

async function load(address, onLoggedOut) {
  const response = await fetch(address);
  if (needsLogin(response.status, response.url)) return onLoggedOut();
  const page = parse(await response.text());
  if (!response.ok) return report(reasonIn(page, response.status));
  if (address !== location.href) return refresh(); // the reader has chosen a step meanwhile
  if (!byId("repeat")) byId("problem").replaceChildren();
  Object.assign(byId("main").dataset, page.getElementById("main").dataset);
  for (const id of ["bar", "timeline"]) morph(byId(id), page.getElementById(id));
  // The same step stays, with the folds that were opened in it.
  const fresh = page.getElementById("step");
  if (fresh.dataset.version !== byId("step").dataset.version) byId("step").replaceWith(fresh);
  htmx.process(document.body);
}

function enqueue(work) {
  queue = queue.then(work).catch(() => report(UNREACHABLE));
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
    await load(address, () => location.assign(loginAddress()));
    if (firstRow() !== first) showChosenRow(); // it is another page of the timeline
    if (location.hash === "#step") byId("step").scrollIntoView({ block: "start" });
  });
}

function refresh() {
  if (refreshQueued) return;
  refreshQueued = true;
  enqueue(async () => {
    refreshQueued = false;
    await load(location.href, () => report(...loginOffer()));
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

// The answer to a refused form has that form's address, which cannot be loaded again.
if (!location.pathname.endsWith("/steps/")) history.replaceState(null, "", byId("main").dataset.address);
showChosenRow();
followEvents(() => byId("main").dataset, refresh);
