// The reply that is being written. The page has its start, the stream has the rest, and the two may overlap.
import { byId, state } from "./page.js";

let reply = {}; // `characters` has holes where neither has told us yet

function write(run, id, offset, text) {
  if (reply.run !== run || reply.id !== id) reply = { run, id, characters: [] };
  for (const character of text) reply.characters[offset++] = character;
}

export function addToken(token) {
  write(token.run_id, token.message_id ?? "", token.offset, token.content);
  show();
}

// Tokens may have been missed, so the next page knows better.
export function forgetReply() {
  reply = {};
}

export const hasGap = () => reply.run === state().run && reply.characters?.includes(undefined);

// Call it when #draft holds what the server had stored.
export function drawReply() {
  const draft = byId("draft");
  if (!draft) return;
  const id = draft.dataset.messageId;
  if (id && (reply.run !== state().run || reply.id === id)) write(state().run, id, 0, draft.textContent);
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
