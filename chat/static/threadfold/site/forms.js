// Guards for every form.

// The second half of a double click would send the form again, or hit whatever has taken the button's place,
// such as the next card's Approve.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")?.type === "submit") event.preventDefault();
});

// Logging in changes the CSRF token, which leaves every older tab with the wrong one.
export const currentToken = () => document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1];

function useCurrentToken({ target }) {
  const token = currentToken();
  const field = target.elements.csrfmiddlewaretoken;
  if (token && field) field.value = token;
}
document.addEventListener("submit", useCurrentToken, { capture: true });

// Unsent drafts must not wait in this tab for the next person.
document.getElementById("logout")?.addEventListener("submit", () => sessionStorage.clear());
