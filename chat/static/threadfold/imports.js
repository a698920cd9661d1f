// Refuses a file that is too large before it is sent, and says that a long upload is under way.
const form = document.getElementById("upload");
const field = form.elements.file;
const sending = document.getElementById("sending");

field.addEventListener("change", () => {
  const tooLarge = field.files[0]?.size > Number(form.dataset.limit);
  field.setCustomValidity(tooLarge ? "This file is too large to upload. An administrator can import it for you on the server." : "");
  field.reportValidity();
});
form.addEventListener("submit", () => (sending.textContent = "Uploading. Keep this page open."));
window.addEventListener("pageshow", () => (sending.textContent = ""));
