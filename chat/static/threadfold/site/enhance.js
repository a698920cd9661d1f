// What scripts add to the server's HTML, whether it came with the page or was fetched later.
import { addCopyButtons } from "./copy.js";
import { showLocalTimes } from "./times.js";

export function enhance(root) {
  addCopyButtons(root);
  showLocalTimes(root);
  return root;
}

document.addEventListener("htmx:afterSwap", () => enhance(document));
enhance(document);
