// Keeps the address bar on the branch that is shown, so that Reload, Back and a copied link are right.
import { state } from "./page.js";

const BRANCH = ["head", "run", "follow"];
const PLACE = ["at", "before", "after"];
const SEARCH = ["q", "hit"]; // a redraw leaves the hits as they are, and need not pay for them
const NEWEST_SHOWN = 10; // messages that are near enough to the end to be found there
let shownQuery;

// `address`, with the current address's parameters other than those in `dropped`.
function carryOver(address, dropped) {
  const url = new URL(address, location);
  for (const [name, value] of new URLSearchParams(location.search)) {
    if (!dropped.includes(name)) url.searchParams.append(name, value);
  }
  return url;
}

// Where to ask for the newest messages of this branch.
export const refreshAddress = () => carryOver(state().refresh, [...BRANCH, ...PLACE, ...SEARCH]);

// Only a move to another branch is a step for Back.
export function nameTheBranch({ switched = false, keepPlace = false }) {
  const url = carryOver(state().address, keepPlace ? BRANCH : [...BRANCH, ...PLACE]);
  if (keepPlace) url.hash = location.hash;
  history[switched ? "pushState" : "replaceState"](null, "", url);
  shownQuery = location.search;
}

// The page opens on a branch's newest messages, so a reload would not show an editor far above them.
export function rememberPlace(card) {
  if (!card || state().depth - card.dataset.depth < NEWEST_SHOWN) return;
  const url = carryOver(location.pathname, PLACE);
  url.searchParams.set("at", card.dataset.depth);
  url.hash = card.id;
  if (url.href !== location.href) history.replaceState(null, "", url);
  shownQuery = location.search;
}

addEventListener("popstate", () => {
  if (location.search !== shownQuery) location.reload();
});
nameTheBranch({ keepPlace: true });
