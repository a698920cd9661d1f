// Listens to the conversation's events.
import { byId, clearReport, state } from "./page.js";
import { addToken, forgetReply, hasGap } from "./reply.js";
import { refresh } from "./requests.js";
import { keepingPlace } from "./scroll.js";

const RECONNECT_MS = 5000;
const GAP_MS = 400; // the server stores a partial reply a little later than it sends its tokens
let cursor = state().cursor;
let stream, reconnection, gapCheck;
let interrupted = false;

function onToken(event) {
  keepingPlace(() => addToken(JSON.parse(event.data)));
  gapCheck ??= setTimeout(closeGap, GAP_MS);
}

function closeGap() {
  gapCheck = hasGap() ? setTimeout(closeGap, GAP_MS) : undefined;
  if (gapCheck) refresh();
}

function onNews(event) {
  cursor = event.lastEventId || cursor;
  refresh();
}

function onOpen() {
  if (interrupted) clearReport();
  interrupted = false;
  forgetReply();
}

function onError() {
  interrupted = true;
  if (stream.readyState !== EventSource.CLOSED) return; // the browser tries again by itself
  refresh(); // the server refused, and the page can say why
  reconnection = setTimeout(listen, RECONNECT_MS);
}

// Browsers allow six connections to a host, so only a visible tab holds one.
function listen() {
  clearTimeout(reconnection);
  stream?.close();
  if (document.hidden) return;
  stream = new EventSource(`${state().events}?last_event_id=${cursor}`);
  const listeners = { token: onToken, message: onNews, status: onNews, step: onNews, open: onOpen, error: onError };
  for (const [name, listener] of Object.entries(listeners)) stream.addEventListener(name, listener);
}

document.addEventListener("visibilitychange", listen);
// News that came while the reader was further up the branch was not drawn.
byId("cards").addEventListener("htmx:afterSettle", refresh);
listen();
