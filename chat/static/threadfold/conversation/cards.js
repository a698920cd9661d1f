// Brings the cards up to date. A card's key is a hash of its message and all before it.
import { morph } from "./morph.js";
import { byId } from "./page.js";

const cardsIn = (root) => [...root.querySelectorAll(".card")];

// `fresh` holds a branch's newest cards. Gives those that are new, and whether any shown ones had to go.
export function mergeCards(fresh) {
  const list = byId("cards");
  const shown = new Map(cardsIn(list).map((card) => [card.dataset.key, card]));
  const incoming = cardsIn(fresh);
  const joint = shown.get(incoming[0]?.dataset.key);
  if (joint) fresh.querySelector(".older")?.remove(); // all that lies above the joint stays
  const added = [];
  let next = joint ?? list.firstElementChild;
  for (const part of [...fresh.children]) {
    const old = part.dataset.key && shown.get(part.dataset.key);
    if (old) {
      while (next !== old) next = removeAndAdvance(next);
      next = old.nextElementSibling;
      morph(old, part);
    } else {
      list.insertBefore(part, next);
      added.push(part);
    }
  }
  while (next) next = removeAndAdvance(next);
  return { added, switched: [...shown.values()].some((card) => !card.isConnected) };
}

function removeAndAdvance(element) {
  const next = element.nextElementSibling;
  element.remove();
  return next;
}

// Cards that were not drawn again still name the head that the branch had then.
export function moveHead(from, to) {
  if (from === to) return;
  for (const field of byId("cards").querySelectorAll("input[name=head]")) {
    if (field.value === from) field.value = to;
  }
  for (const link of byId("cards").querySelectorAll("a[data-names-head]")) {
    const url = new URL(link.href);
    url.searchParams.set(link.dataset.namesHead, to);
    link.href = url;
  }
}
