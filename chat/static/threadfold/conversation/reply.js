// The reply that is being written. The page has its start, the stream has the rest, and the two may overlap.
import { enhance } from "../site/enhance.js";
import { currentToken } from "../site/forms.js";
import { morph } from "./morph.js";
import { byId, state } from "./page.js";
import { keepingPlace } from "./scroll.js";

// The pause between two requests to format the reply. A longer reply costs the server more, and waits longer.
const SHORTEST_PAUSE_MS = 60;
const CHARACTERS_PER_MS = 30;
let formatting = false;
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
  format();
}

export function setTokensMissed(value) {
  missed = value;
}

export const mayLackTokens = () => missed || reply.characters?.includes(undefined);

// Call it when #draft holds what the server had stored.
export function drawReply() {
  const draft = byId("draft");
  if (!draft) return;
  const { messageId: id, text } = draft.dataset;
  if (id && (missed || reply.run !== state().run || reply.id === id)) write(state().run, id, 0, text);
  paint();
  format();
}

function paint() {
  const draft = byId("draft");
  if (!draft || reply.run !== state().run) return;
  const finished = document.querySelector(`.card[data-message-id="${CSS.escape(reply.id)}"]`);
  if (!finished && reply.html === undefined) return;
  morph(draft, enhance(Object.assign(draft.cloneNode(), { innerHTML: finished ? "" : reply.html })));
}

// The server formats the text, so that it looks just as the finished message will. One request is out at a time.
async function format() {
  const [asked, text, draft] = [reply, knownText(), byId("draft")];
  if (formatting || !draft || asked.run !== state().run || text === asked.formatted) return;
  formatting = true;
  asked.html = await formatted(draft.dataset.format, text);
  asked.formatted = text;
  keepingPlace(paint);
  setTimeout(() => {
    formatting = false;
    format();
  }, SHORTEST_PAUSE_MS + text.length / CHARACTERS_PER_MS);
}

function knownText() {
  const characters = reply.characters ?? [];
  const gap = characters.findIndex((character) => character === undefined);
  return characters.slice(0, gap < 0 ? undefined : gap).join("");
}

async function formatted(address, text) {
  try {
    const response = await fetch(address, { method: "POST", body: new URLSearchParams({ text }), headers: { "X-CSRFToken": currentToken() }, redirect: "error" });
    if (response.ok) return await response.text();
  } catch {
    // The words still show, as plain text.
  }
  return Object.assign(document.createElement("p"), { className: "plain", textContent: text }).outerHTML;
}

drawReply();
