// A copy button on every block of code.
export function addCopyButtons() {
  if (!navigator.clipboard) return; // browsers offer it only on HTTPS and on localhost
  for (const code of document.querySelectorAll(":not(.copyable) > pre > code")) {
    const block = code.parentElement;
    const frame = Object.assign(document.createElement("div"), { className: "copyable" });
    const button = Object.assign(document.createElement("button"), { type: "button", className: "quiet", textContent: "Copy" });
    button.addEventListener("click", async () => {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
      setTimeout(() => (button.textContent = "Copy"), 1500);
    });
    block.replaceWith(frame);
    frame.append(block, button);
  }
}

addCopyButtons();
document.addEventListener("htmx:afterSwap", addCopyButtons);
