// Keeps what is typed or ticked in a [data-draft] field in this tab, through a change of branch, a reload or a login.
import "./morph.js"; // first, so that it takes a restored draft as typed
import { rememberPlace } from "./address.js";
import { setEditorsAround } from "./page.js";

const slot = (field) => `threadfold:draft:${location.pathname}:${field.id}`;
const fieldsIn = (root) => [...root.querySelectorAll(":is(textarea, input)[data-draft]")];
const valueOf = (field) => (field.matches("textarea") ? field.value : String(field.checked));

// A radio button that loses its tick gets no event, so the whole form is saved.
function save({ target }) {
  if (!target.matches("[data-draft]")) return;
  for (const field of fieldsIn(target.form)) sessionStorage.setItem(slot(field), valueOf(field));
  rememberPlace(target.closest(".card"));
}

function forget({ target }) {
  for (const field of fieldsIn(target)) sessionStorage.removeItem(slot(field));
}

function restore() {
  const behind = fieldsIn(document).filter((field) => ![null, valueOf(field)].includes(sessionStorage.getItem(slot(field))));
  for (const field of behind) {
    const draft = sessionStorage.getItem(slot(field));
    if (field.matches("textarea")) field.value = draft;
    else field.checked = draft === "true";
    setEditorsAround(field, true);
  }
  for (const field of behind) field.dispatchEvent(new Event("input", { bubbles: true }));
}

document.addEventListener("input", save);
document.addEventListener("reset", forget);
document.addEventListener("toggle", (event) => event.target.open || forget(event), { capture: true }); // an edit was given up
document.addEventListener("threadfold:redrawn", restore);
document.addEventListener("htmx:afterSettle", restore); // older messages have been loaded
restore();
