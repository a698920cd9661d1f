// Listens to a workflow's events, and asks for the page again when they tell of something that it lacks.
const RECONNECT_MS = 5000;

// `drawn` gives what the server said when it last drew the page: `events`, `cursor` and `updated`.
// `listeners` are for the page's own use of the stream, by event. `onReturn` is called when a lost stream is back.
export function followEvents(drawn, refresh, { listeners = {}, onReturn } = {}) {
  let stream, reconnection;
  let interrupted = false;

  // Every stream begins with the workflow's status, which is seldom news.
  function onStatus(event) {
    if (JSON.parse(event.data).updated_at !== drawn().updated) refresh();
  }

  function onOpen() {
    if (interrupted) {
      onReturn?.();
      refresh(); // other requests may have failed as well
    }
    interrupted = false;
  }

  function onError() {
    interrupted = true;
    if (stream.readyState !== EventSource.CLOSED) return; // the browser tries again by itself
    refresh(); // the server refused, and the page can say why
    reconnection = setTimeout(connect, RECONNECT_MS);
  }

  // Browsers allow six connections to a host, so only a visible tab holds one.
  function connect() {
    clearTimeout(reconnection);
    stream?.close();
    if (document.hidden) return;
    stream = new EventSource(`${drawn().events}?last_event_id=${drawn().cursor}`);
    const common = { message: refresh, step: refresh, status: onStatus, open: onOpen, error: onError };
    for (const [name, listener] of [...Object.entries(listeners), ...Object.entries(common)]) {
      stream.addEventListener(name, listener);
    }
  }

  document.addEventListener("visibilitychange", connect);
  connect();
}
