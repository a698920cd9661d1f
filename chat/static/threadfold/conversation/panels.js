// The parts that htmx loads: the tree, and more messages.
import { byId, state } from "./page.js";

const tree = byId("tree");
let drawnHead;

tree.addEventListener("htmx:configRequest", ({ target, detail }) => {
  if (target !== tree) return;
  detail.parameters.head = drawnHead = state().head;
  detail.parameters.at = new URLSearchParams(location.search).get("at") ?? "";
});
tree.addEventListener("htmx:afterSettle", ({ detail }) => {
  if (detail.requestConfig.elt === tree) tree.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
});
document.addEventListener("threadfold:redrawn", ({ detail: { before } }) => {
  if (state().busy || !tree.checkVisibility()) return;
  if (before.busy || drawnHead !== state().head || tree.querySelector(".problem")) htmx.trigger(tree, "changed");
});

// The link that loads more messages is replaced by them, so the nearest one takes over its focus and its place.
byId("cards").addEventListener("htmx:beforeSwap", ({ target: link, detail }) => {
  if (!link.matches(".more") || !detail.shouldSwap) return;
  const [inward, outward] = link.matches(".older") ? ["nextElementSibling", "previousElementSibling"] : ["previousElementSibling", "nextElementSibling"];
  const neighbour = link[inward];
  const top = neighbour?.getBoundingClientRect().top;
  const settle = () => {
    byId("scroller").scrollTop += neighbour.getBoundingClientRect().top - top;
    neighbour[outward]?.focus({ preventScroll: true });
  };
  if (neighbour) byId("cards").addEventListener("htmx:afterSwap", settle, { once: true });
});
