// Shows a newer version of the page in place of this one.
import { nameTheBranch } from "./address.js";
import { mergeCards, moveHead } from "./cards.js";
import { morph } from "./morph.js";
import { byId, state } from "./page.js";
import { drawReply } from "./reply.js";
import { keepingPlace, scrollToEnd } from "./scroll.js";
import { keepingTypedText } from "./unsent.js";

// `toEnd` is for the answer to something that the person sent.
export function redraw(page, { toEnd = false } = {}) {
  const before = { ...state() };
  const readingFurtherUp = !toEnd && byId("cards").querySelector(".newer");
  const said = lastSaid();
  let switched = false;
  const change = () => {
    if (!readingFurtherUp) switched = mergeCards(page.getElementById("cards"));
    for (const part of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(part.id);
      if (fresh) morph(part, fresh);
    }
    drawReply();
  };
  keepingPlace(() => keepingTypedText(change));
  if (toEnd) scrollToEnd();
  moveHead(before.head, state().head);
  htmx.process(document.body);
  document.title = page.title;
  nameTheBranch({ switched: toEnd && switched, keepPlace: !toEnd && before.head === state().head });
  announce(said, lastSaid());
  document.dispatchEvent(new CustomEvent("threadfold:redrawn", { detail: { before } }));
}

// What the agent said last, for a screen reader. A question can arrive later than its card.
function lastSaid() {
  const card = byId("cards").querySelector(".card.other:last-child");
  const words = card?.querySelector(".open .asks") ?? card?.querySelector(":scope > .text");
  return { key: card?.dataset.key, words: words?.textContent.trim() ?? "" };
}

function announce(before, now) {
  if (now.key !== before.key || now.words !== before.words) byId("announcer").textContent = now.words;
}
