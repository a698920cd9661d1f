// An answer takes its card away, and another card's Approve can move under the pointer.
// So the second half of a double click chooses nothing.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest(".choices button")) event.preventDefault();
});
