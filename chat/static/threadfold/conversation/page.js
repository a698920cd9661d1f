// The parts of the page that the other modules share.
import { problemLine } from "../site/failures.js";

export const byId = (id) => document.getElementById(id);

// What the server said when it last drew the page: head, depth, run, address, refresh, events, cursor and updated.
export const state = () => byId("tail").dataset;

// An editor can lie inside another, as Reject does in Change answer.
export function setEditorsAround(element, open) {
  for (let editor = element.closest(".edit"); editor; editor = editor.parentElement.closest(".edit")) editor.open = open;
}

export const report = (...content) => byId("problem").replaceChildren(problemLine(...content));
export const clearReport = () => byId("problem").replaceChildren();
