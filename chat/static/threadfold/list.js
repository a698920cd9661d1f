// Selecting conversations in the list, and filtering by days in the reader's own zone.
const selectPage = document.getElementById("select-page");
const boxes = [...document.querySelectorAll("input[form=selection]")];

function showCount() {
  const count = boxes.filter((box) => box.checked).length;
  document.getElementById("selected").textContent = count ? `${count} selected` : "";
  selectPage.checked = count > 0 && count === boxes.length;
  selectPage.indeterminate = count > 0 && count < boxes.length;
}

if (selectPage) {
  selectPage.addEventListener("change", () => boxes.forEach((box) => (box.checked = selectPage.checked)));
  document.addEventListener("change", showCount);
  addEventListener("pageshow", showCount); // Back restores the ticks
}

document.getElementById("finder")?.addEventListener("formdata", ({ formData }) => {
  if (formData.get("since") || formData.get("until")) formData.set("zone", Intl.DateTimeFormat().resolvedOptions().timeZone);
});
