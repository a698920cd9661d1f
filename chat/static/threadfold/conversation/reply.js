// The reply that is being written. The page has its start, the stream has the rest, and the two may overlap.
import { byId, state } from "./page.js";

let reply = {}; // `characters` has holes where neither has told us yet
let missed = false; // a run may have sent tokens before the stream opened, and has sent none since

function write(run, id, offset, text) {
  if (reply.run !== run || reply.id !== id) reply = { run, id, characters: [] };
  for (const character of text) reply.characters[offset++] = character;
}

// Parallel nodes write several replies at once, and the one that began last is shown.
export function addToken(token) {
  const id = token.message_id ?? "";
  if (missed || token.offset === 0 || id === reply.id) write(token.run_id, id, token.offset, token.content);
  missed = false;
  show();
}

export function setTokensMissed(value) {
  missed = value;
}

export const mayLackTokens = () => missed || reply.characters?.includes(undefined);

// Call it when #draft holds what the server had stored.
export function drawReply() {
  const draft = byId("draft");
  if (!draft) return;
  const id = draft.dataset.messageId;
  if (id && (missed || reply.run !== state().run || reply.id === id)) write(state().run, id, 0, draft.textContent);
  show();
}

function show() {
  const draft = byId("draft");
  if (!draft || reply.run !== state().run) return;
  const gap = reply.characters.findIndex((character) => character === undefined);
  const finished = document.querySelector(`.card[data-message-id="${CSS.escape(reply.id)}"]`);
  draft.textContent = finished ? "" : reply.characters.slice(0, gap < 0 ? undefined : gap).join("");
}

drawReply();
