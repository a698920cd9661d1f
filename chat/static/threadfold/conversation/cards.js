// Brings the cards up to date. A card's key is a hash of its message and all before it.
import { morph } from "./morph.js";
import { byId } from "./page.js";

const byKey = (root) => new Map([...root.querySelectorAll(".card")].map((card) => [card.dataset.key, card]));

// `fresh` holds a branch's newest cards. Tells whether any shown card had to go, being of another branch.
export function mergeCards(fresh) {
  const list = byId("cards");
  const [shown, incoming] = [byKey(list), byKey(fresh)];
  const parts = [...list.children];
  // Where both have the same first card, the older ones above it belong to this branch too.
  const joint = parts.indexOf(shown.get([...incoming.keys()][0]));
  if (joint >= 0) fresh.querySelector(".older")?.remove();
  const obsolete = parts.slice(Math.max(joint, 0)).filter((part) => !incoming.has(part.dataset.key));
  for (const part of obsolete) part.remove();
  let previous;
  for (const part of [...fresh.children]) {
    const old = shown.get(part.dataset.key);
    if (old) morph(old, part);
    else if (previous) previous.after(part);
    else list.prepend(part);
    previous = old ?? part;
  }
  return obsolete.some((part) => part.matches(".card"));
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
