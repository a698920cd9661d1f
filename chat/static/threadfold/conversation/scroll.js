// Keeps the reader's place while the messages change.
import { byId } from "./page.js";

const NEAR_END = 24; // pixels
const scroller = byId("scroller");
const edges = (element) => element.getBoundingClientRect();

export function scrollToEnd() {
  scroller.scrollTop = scroller.scrollHeight;
}

// Someone at the end stays at the end. For anyone else, the card that they are reading stays where it is.
export function keepingPlace(change) {
  const view = edges(scroller);
  const atEnd = edges(scroller.firstElementChild).bottom - view.bottom < NEAR_END;
  const cards = [...scroller.querySelectorAll(".card")];
  const anchor = cards.findLast((card) => edges(card).top <= view.top) ?? cards[0];
  const top = anchor && edges(anchor).top;
  change();
  if (atEnd) scrollToEnd();
  else if (anchor?.isConnected) scroller.scrollTop += edges(anchor).top - top;
}
