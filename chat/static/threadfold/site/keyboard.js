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

// An editor's text box takes the focus as it opens. Nothing does in Change answer, where Enter would act again.
document.addEventListener("click", (event) => {
  if (event.target.matches("[data-cancel]")) {
    event.target.form.reset();
    return close(event.target.closest("details"));
  }
  const editor = event.target.closest(".edit:not([open], .change-answer) > summary")?.parentElement;
  if (!editor) return;
  event.preventDefault();
  editor.open = true;
  const field = editor.querySelector("textarea, input[type=radio]");
  field?.focus();
  if (field?.matches("textarea")) field.selectionStart = field.value.length;
});

// A menu covers part of the page, so it closes once the pointer or the focus goes elsewhere.
for (const name of ["click", "focusin"]) {
  document.addEventListener(name, ({ target }) => {
    for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
  });
}
