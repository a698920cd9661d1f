// Copies a message or a block of code. A button[data-copy] holds the text, unless the page shows it just as it is.
const SPRITE = new URL("../vendor/lucide/icons.svg", import.meta.url).pathname;
const CONFIRM_MS = 1500;

const face = (icon, name) => `<svg class="icon" aria-hidden="true"><use href="${SPRITE}#${icon}"/></svg><span class="icon-name" title="${name}">${name}</span>`;

export function addCopyButtons(root) {
  for (const code of root.querySelectorAll(":not(.copyable) > pre > code")) {
    const block = code.parentElement;
    const frame = Object.assign(document.createElement("div"), { className: "copyable" });
    block.replaceWith(frame);
    frame.innerHTML = `<button type="button" class="icon-button" data-copy>${face("copy", "Copy code")}</button>`;
    frame.prepend(block);
  }
}

// Browsers offer navigator.clipboard only on HTTPS and on localhost.
async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  document.addEventListener("copy", (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  }, { once: true });
  document.execCommand("copy");
}

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("button[data-copy]");
  if (!button) return;
  const shown = button.closest(".copyable, .card").querySelectorAll(":scope > pre, :scope > .text, :scope > :is(.tool, .divider) > .text");
  await copy(button.dataset.copy || [...shown].map((each) => each.textContent).join("\n\n"));
  const name = button.textContent.trim();
  if (name === "Copied") return;
  button.innerHTML = face("check", "Copied");
  setTimeout(() => (button.innerHTML = face("copy", name)), CONFIRM_MS);
});
