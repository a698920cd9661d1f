// Keeps what is typed in a textarea[data-draft] in this tab, through a change of branch, a reload or a login.
import "./morph.js"; // first, so that it takes a restored draft as typed
import { setEditorsAround } from "./page.js";

const slot = (box) => `threadfold:draft:${location.pathname}:${box.id}`;
const boxesIn = (root) => root.querySelectorAll("textarea[data-draft]");

function forget({ target }) {
  for (const box of boxesIn(target)) sessionStorage.removeItem(slot(box));
}

document.addEventListener("input", ({ target }) => {
  if (target.matches("textarea[data-draft]")) sessionStorage.setItem(slot(target), target.value);
});
document.addEventListener("reset", forget);
document.addEventListener("toggle", (event) => event.target.open || forget(event), { capture: true }); // an edit was given up

for (const box of boxesIn(document)) {
  const draft = sessionStorage.getItem(slot(box));
  if (draft === null) continue;
  box.value = draft;
  setEditorsAround(box, true);
  box.dispatchEvent(new Event("input", { bubbles: true }));
}
