// Opening and closing a <details> without a mouse.
function close(details) {
  details.open = false;
  details.querySelector("summary").focus();
}

document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || event.defaultPrevented || event.isComposing) return;
  const open = event.target.closest("details[open]") ?? document.querySelector(".menu[open]");
  if (!open) return;
  event.preventDefault();
  close(open);
});

// An editor takes the focus as it opens.
document.addEventListener("click", (event) => {
  const editor = event.target.closest(".edit:not([open]) > summary")?.parentElement;
  if (!editor) return;
  event.preventDefault();
  editor.open = true;
  const field = editor.querySelector("textarea, input:not([type=hidden]), select, button:enabled");
  field?.focus();
  if (field?.matches("textarea")) field.selectionStart = field.value.length;
});

// A menu covers part of the page, so it closes once the pointer or the focus goes elsewhere.
for (const name of ["click", "focusin"]) {
  document.addEventListener(name, ({ target }) => {
    for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
  });
}
