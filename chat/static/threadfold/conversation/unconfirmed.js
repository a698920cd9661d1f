// Remembers the turn whose answer has not come, also across a reload. The server starts one run for each key,
// so the same turn, sent again with the same key, does nothing twice.
const SLOT = `threadfold:unconfirmed:${location.pathname}`;
const REDRAWN_FIELDS = ["csrfmiddlewaretoken", "head", "key"];

export const unconfirmed = () => JSON.parse(sessionStorage.getItem(SLOT));
export const forgetUnconfirmed = () => sessionStorage.removeItem(SLOT);

export function keyFor(form, fields) {
  const said = [...fields]
    .filter(([name]) => !REDRAWN_FIELDS.includes(name))
    .map(([name, value]) => [name, value instanceof File ? [value.name, value.size] : value]);
  const turn = JSON.stringify([form.getAttribute("action"), said]);
  const last = unconfirmed();
  const key = last?.turn === turn ? last.key : randomKey();
  sessionStorage.setItem(SLOT, JSON.stringify({ key, turn, formId: form.id, content: fields.get("content") }));
  return key;
}

// Browsers offer crypto.randomUUID only on HTTPS and on localhost.
function randomKey() {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
