// Keeps what was typed into a form that a newer version of the page no longer has.
import { byId } from "./page.js";

const isTyped = (field) => field.value !== field.defaultValue && field.value.trim() && field.checkVisibility();

export function keepingTypedText(change) {
  const typed = [...document.querySelectorAll("textarea[data-draft]")].filter(isTyped).map(({ id, value }) => ({ id, value }));
  change();
  for (const { id, value } of typed) {
    if (byId(id)?.value === value && byId(id).checkVisibility()) continue;
    byId("unsent").append(Object.assign(document.createElement("pre"), { textContent: value, tabIndex: 0 }));
    byId("unsent").hidden = false;
  }
}

export function clearUnsent() {
  byId("unsent").hidden = true;
  byId("unsent").replaceChildren(byId("unsent").firstElementChild);
}
