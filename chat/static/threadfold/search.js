// Marks the words of the hit that the page was opened at, and brings the first into view.
// The server sends them as the message spells them, so case and accents need no thought here.
const bar = document.getElementById("found");
const NOT_THE_TEXT = "details.tool > summary > .muted, .actions, .unseen, button.quiet, textarea, mark";
const STEP = "threadfold:search-step";

function textNodesIn(root) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  return nodes.filter((node) => !node.parentElement.closest(NOT_THE_TEXT));
}

// A word can lie across several nodes, as when a part of it is bold.
function markIn(root, word) {
  const nodes = textNodesIn(root);
  const text = nodes.map((node) => node.data).join("");
  const all = [...text.matchAll(new RegExp(word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "g"))].map((match) => match.index);
  const atWordStart = all.filter((start) => !/[\p{L}\p{N}]/u.test(text[start - 1] ?? ""));
  const starts = (atWordStart.length ? atWordStart : all).reverse(); // a mark moves only what follows it
  let offset = 0;
  for (const node of nodes) {
    const length = node.length;
    for (const start of starts) {
      const [from, to] = [Math.max(start - offset, 0), Math.min(start + word.length - offset, length)];
      if (from >= to) continue;
      const range = new Range();
      range.setStart(node, from);
      range.setEnd(node, to);
      range.surroundContents(Object.assign(document.createElement("mark"), { className: "found" }));
    }
    offset += length;
  }
}

// A tool's result is drawn inside the card of its call. An error is drawn below the last card.
// A subgraph's message is not drawn.
function placeOfHit() {
  const { depth } = bar.dataset;
  if ("inSubgraph" in bar.dataset) return null;
  if (!depth) return document.getElementById("tail");
  return document.querySelector(`[data-result="${depth}"]`) ?? document.getElementById(`m${depth}`)?.closest(".card");
}

function mark() {
  const place = placeOfHit();
  if (place && !place.querySelector("mark.found")) {
    for (const word of JSON.parse(document.getElementById("found-words").textContent)) markIn(place, word);
  }
  return place?.querySelector("mark.found");
}

function show(first) {
  for (let fold = first.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  first.scrollIntoView({ block: "center", inline: "center" });
}

if (bar) {
  const first = mark();
  bar.classList.toggle("marked", Boolean(first)); // otherwise the passage stays, to show the word
  // The browser scrolls to the message in the address, and takes the focus there, until the page has loaded.
  addEventListener("load", () => requestAnimationFrame(() => {
    if (first) show(first);
    (document.getElementById(sessionStorage.getItem(STEP)) ?? bar).focus({ preventScroll: true });
    sessionStorage.removeItem(STEP);
  }));
  // Next and Previous load a page, and keep the focus so that Enter can be pressed again.
  bar.addEventListener("click", ({ target }) => target.rel && sessionStorage.setItem(STEP, target.id));
  document.addEventListener("threadfold:redrawn", mark);
}
