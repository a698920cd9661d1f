// Listens to the conversation's events.
import { followEvents } from "../site/events.js";
import { clearReport, state } from "./page.js";
import { addToken, mayLackTokens, setTokensMissed } from "./reply.js";
import { refresh } from "./requests.js";

const FIRST_PAUSE_MS = 400;
let nextCheck;

// A stream never repeats a token, and the server stores a partial reply a little later than it sends it.
// So missed tokens are asked for with the page, ever less often, since a run can be silent for long.
function catchUp(pause = FIRST_PAUSE_MS) {
  clearTimeout(nextCheck);
  nextCheck = setTimeout(() => {
    if (!mayLackTokens()) return;
    refresh();
    catchUp(pause * 2);
  }, pause);
}

function onToken(event) {
  const wasWhole = !mayLackTokens();
  addToken(JSON.parse(event.data));
  if (wasWhole && mayLackTokens()) catchUp();
}

function onStatus(event) {
  if (JSON.parse(event.data).workflow_status === "running") return catchUp();
  clearTimeout(nextCheck);
  setTokensMissed(false);
}

const listeners = { open: () => setTokensMissed(true), token: onToken, status: onStatus };
followEvents(state, refresh, { listeners, onReturn: clearReport });
