// What happens when a request that a script made fails.
export const UNREACHABLE = "The server cannot be reached.";
const loginPath = document.body.dataset.login;

export const needsLogin = (status, url) => status === 401 || new URL(url).pathname === loginPath;
export const loginAddress = () => `${loginPath}?${new URLSearchParams({ next: location.pathname + location.search + location.hash })}`;
export const parse = (html) => new DOMParser().parseFromString(html, "text/html");

export function reasonIn(page, status) {
  return page.querySelector("#problem, #refusal")?.textContent.trim() || `The server answered with error ${status}.`;
}

export function problemLine(...content) {
  const line = Object.assign(document.createElement("p"), { className: "problem" });
  line.append(...content);
  return line;
}

// The error takes the place of what was asked for, so that an old answer is not taken for the new one.
function showIn(target, reason) {
  target.replaceChildren(Object.assign(problemLine(reason), { role: "alert" }));
}

document.addEventListener("htmx:beforeOnLoad", (event) => {
  if (!needsLogin(event.detail.xhr.status, event.detail.xhr.responseURL)) return;
  event.preventDefault();
  location.assign(loginAddress());
});
document.addEventListener("htmx:responseError", ({ detail }) => {
  showIn(detail.target, reasonIn(parse(detail.xhr.responseText), detail.xhr.status));
});
document.addEventListener("htmx:sendError", ({ detail }) => showIn(detail.target, UNREACHABLE));
