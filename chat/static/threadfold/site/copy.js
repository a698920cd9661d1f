// A copy button on every block of code.
export function addCopyButtons(root) {
  if (!navigator.clipboard) return; // browsers offer it only on HTTPS and on localhost
  for (const code of root.querySelectorAll(":not(.copyable) > pre > code")) {
    const block = code.parentElement;
    const frame = Object.assign(document.createElement("div"), { className: "copyable" });
    const button = Object.assign(document.createElement("button"), { type: "button", className: "quiet", textContent: "Copy" });
    block.replaceWith(frame);
    frame.append(block, button);
  }
}

document.addEventListener("click", async ({ target }) => {
  if (!target.matches(".copyable > button")) return;
  await navigator.clipboard.writeText(target.parentElement.querySelector("code").textContent);
  target.textContent = "Copied";
  setTimeout(() => (target.textContent = "Copy"), 1500);
});
document.addEventListener("htmx:afterSwap", () => addCopyButtons(document));
addCopyButtons(document);
