// The parts of the page that the other modules share.
import { problemLine } from "../site/failures.js";

export const byId = (id) => document.getElementById(id);

// What the server said when it last drew the page: head, run, address, refresh, events, cursor and updated.
export const state = () => byId("tail").dataset;

export const report = (...content) => byId("problem").replaceChildren(problemLine(...content));
export const clearReport = () => byId("problem").replaceChildren();
