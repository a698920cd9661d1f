// Keeps the address bar on the branch that is shown, so that Reload, Back and a copied link are right.
import { state } from "./page.js";

const BRANCH = ["head", "run", "follow"];
const PLACE = ["at", "before", "after"];
const SEARCH = ["q", "hit"]; // a redraw leaves the hits as they are, and need not pay for them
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

addEventListener("popstate", () => {
  if (location.search !== shownQuery) location.reload();
});
nameTheBranch({ keepPlace: true });
