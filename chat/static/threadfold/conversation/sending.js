// Sends each form[data-turn] without leaving the page.
import { loginAddress, UNREACHABLE } from "../site/failures.js";
import { byId, clearReport, report, setEditorsAround, state } from "./page.js";
import { redraw } from "./redraw.js";
import { inTurn, load, refresh } from "./requests.js";
import { forgetUnconfirmed, keyFor, unconfirmed } from "./unconfirmed.js";
import { clearUnsent } from "./unsent.js";

let sending = false;

async function send(form, fields) {
  fields.set("key", keyFor(form, fields));
  const body = form.enctype === "multipart/form-data" ? fields : new URLSearchParams(fields);
  const { status, page, refusal, loggedOut, answer } = await load(form.getAttribute("action"), { method: "POST", body });
  if (!status || status >= 500) {
    report(`${refusal ?? UNREACHABLE} Your text is still here, and sending it again is safe.`);
    return refresh();
  }
  forgetUnconfirmed();
  if (loggedOut) return location.assign(loginAddress());
  if (answer?.getElementById("repeat")) return askToRepeat(answer.getElementById("repeat"), form, fields);
  if (!page) {
    report(refusal);
    return refresh(); // the page was probably behind
  }
  clearUnsent();
  empty(form, fields.get("content"));
  byId("notices").replaceChildren(...page.getElementById("notices").children);
  if ("stay" in form.dataset) refresh();
  else redraw(page, { toEnd: true });
  (byId("message") ?? byId("scroller")).focus({ preventScroll: true });
}

// The question takes the focus, and not its button, so that a second Enter does not answer it.
function askToRepeat(question, form, fields) {
  byId("problem").replaceChildren(question);
  question.focus();
  question.querySelector("a").addEventListener("click", (event) => {
    event.preventDefault();
    clearReport();
  });
  question.addEventListener("submit", (event) => {
    event.preventDefault();
    clearReport();
    fields.set("repeat", "true");
    inTurn(() => send(form, fields));
  });
}

// Clears a form whose turn has started, but for anything typed after the `sent` text.
function empty(form, sent) {
  clearReport();
  const box = form.elements.content;
  const typed = box?.value;
  form.reset();
  setEditorsAround(form, false);
  if (form.id !== "composer") return;
  box.value = typed.startsWith(sent) ? typed.slice(sent.length) : typed;
  box.dispatchEvent(new Event("input", { bubbles: true }));
}

// A turn may have started although its answer never came. Its run has the key as its id.
async function confirm() {
  const { key, formId, content } = unconfirmed() ?? {};
  if (!key) return;
  const { page } = await load(`${location.pathname}?run=${key}`);
  if (!page) return;
  forgetUnconfirmed();
  clearReport();
  if (byId(formId)) empty(byId(formId), content);
  redraw(page, { toEnd: true });
}

const isBlank = (form) => form.id === "composer" && !form.elements.content.value.trim() && !byId("file-picker").files.length;

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches("[data-turn]")) return;
  event.preventDefault();
  if (sending || isBlank(form)) return;
  sending = true;
  const fields = new FormData(form, event.submitter);
  await inTurn(() => send(form, fields));
  sending = false;
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || !event.target.matches("[data-enter-sends]")) return;
  event.preventDefault();
  if (!state().run) event.target.form.requestSubmit();
});

document.addEventListener("threadfold:redrawn", ({ detail: { before } }) => {
  if (before.busy && !state().busy) clearReport(); // such as "The agent is still answering"
  if (unconfirmed()) inTurn(confirm);
});
inTurn(confirm); // the page may have been reloaded while it waited
