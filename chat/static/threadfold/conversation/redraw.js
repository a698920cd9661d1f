// Shows a newer version of the page in place of this one.
import { addCopyButtons } from "../site/copy.js";
import { nameTheBranch } from "./address.js";
import { mergeCards, moveHead } from "./cards.js";
import { morph } from "./morph.js";
import { byId, state } from "./page.js";
import { drawReply } from "./reply.js";
import { keepingPlace, scrollToEnd } from "./scroll.js";

// `toEnd` is for the answer to something that the person sent.
export function redraw(page, { toEnd = false } = {}) {
  const before = { ...state() };
  const readingFurtherUp = !toEnd && byId("cards").querySelector(".newer");
  let merged = { added: [], switched: false };
  addCopyButtons(page);
  keepingPlace(() => {
    if (!readingFurtherUp) merged = mergeCards(page.getElementById("cards"));
    for (const part of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(part.id);
      if (fresh) morph(part, fresh);
    }
    drawReply();
  });
  if (toEnd) scrollToEnd();
  moveHead(before.head, state().head);
  htmx.process(document.body);
  document.title = page.title;
  nameTheBranch({ switched: toEnd && merged.switched, keepPlace: !toEnd && before.head === state().head });
  announce(merged.added);
  document.dispatchEvent(new CustomEvent("threadfold:redrawn", { detail: { before } }));
}

function announce(cards) {
  const said = cards.findLast((card) => card.matches(".other"));
  const words = said?.querySelector(".open .asks") ?? said?.querySelector(":scope > .text");
  if (words) byId("announcer").textContent = words.textContent.trim();
}
