// The parts that htmx loads: the tree, and more messages.
import { moveHead } from "./cards.js";
import { byId, state } from "./page.js";
import { refresh } from "./requests.js";

const tree = byId("tree");
const version = () => `${state().head} ${state().updated}`;
let treeVersion; // unset until the tree first comes into view

tree.addEventListener("htmx:configRequest", ({ target, detail }) => {
  if (target !== tree) return;
  treeVersion = version();
  detail.parameters.head = state().head;
  detail.parameters.open = [...tree.querySelectorAll("input[name=open]")].map((field) => field.value);
  detail.parameters.at = new URLSearchParams(location.search).get("at") ?? "";
});
tree.addEventListener("htmx:afterSettle", ({ detail }) => {
  if (detail.requestConfig.elt === tree) tree.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
});
document.addEventListener("threadfold:redrawn", () => {
  if (state().busy || !treeVersion || !tree.checkVisibility()) return;
  if (treeVersion !== version() || tree.querySelector(".problem")) htmx.trigger(tree, "changed");
});

// The link that loads more messages is replaced by them, so the nearest one takes over its focus and its place.
byId("cards").addEventListener("htmx:beforeSwap", ({ target: link, detail }) => {
  if (!link.matches(".more") || !detail.shouldSwap) return;
  const [inward, outward] = link.matches(".older") ? ["nextElementSibling", "previousElementSibling"] : ["previousElementSibling", "nextElementSibling"];
  const neighbour = link[inward];
  const top = neighbour?.getBoundingClientRect().top;
  const settle = () => {
    if (neighbour) byId("scroller").scrollTop += neighbour.getBoundingClientRect().top - top;
    neighbour?.[outward]?.focus({ preventScroll: true });
    catchUpFrom(new URL(link.href).searchParams.get("head"));
  };
  byId("cards").addEventListener("htmx:afterSwap", settle, { once: true });
});

// The link loads the branch as it was when the link was drawn.
function catchUpFrom(head) {
  if (head === state().head) return;
  moveHead(head, state().head);
  refresh();
}
