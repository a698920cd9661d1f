// Choosing, pasting and dropping files into the composer. The file input holds them, so the form sends them.
import { byId, clearReport, report } from "./page.js";

const input = byId("file-picker");
let attached = [];

function hold(files) {
  attached = files;
  const transfer = new DataTransfer();
  for (const file of files) transfer.items.add(file);
  input.files = transfer.files;
  byId("attached").replaceChildren(...files.map(chip));
}

function chip(file) {
  const remove = Object.assign(document.createElement("button"), { type: "button", className: "quiet", textContent: "×", ariaLabel: `Remove ${file.name}` });
  remove.addEventListener("click", () => {
    hold(attached.filter((each) => each !== file));
    byId("message").focus();
  });
  const item = Object.assign(document.createElement("li"), { className: "chip" });
  item.append(file.name, remove);
  return item;
}

function add(files) {
  const all = [...attached, ...files];
  const bytes = all.reduce((sum, file) => sum + file.size, 0);
  const fits = all.length <= Number(input.dataset.mostFiles) && bytes <= Number(input.dataset.mostBytes);
  if (fits) clearReport();
  else report(`Not attached: ${[...files].map((file) => file.name).join(", ")}. ${byId("file-limit").textContent}`);
  hold(fits ? all : attached);
}

function take(event, transfer) {
  if (!transfer.files.length) return;
  event.preventDefault();
  add(transfer.files);
}

if (input) {
  const { form } = input;
  input.addEventListener("change", () => add(input.files));
  form.addEventListener("reset", () => hold([]));
  form.addEventListener("drop", (event) => take(event, event.dataTransfer));
  form.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  // Office programs copy text together with a picture of it, and the text is what was meant.
  form.addEventListener("paste", (event) => event.clipboardData.types.includes("text/rtf") || take(event, event.clipboardData));
  // Unlike typed text, files cannot be kept for the next page.
  addEventListener("beforeunload", (event) => attached.length && event.preventDefault());
}
