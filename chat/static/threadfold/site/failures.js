// What happens when a request that a script made fails.
import { enhance } from "./enhance.js";

export const UNREACHABLE = "The server cannot be reached.";
const loginPath = document.body.dataset.login;

export const needsLogin = (status, url) => status === 401 || new URL(url).pathname === loginPath;
export const loginAddress = () => `${loginPath}?${new URLSearchParams({ next: location.pathname + location.search + location.hash })}`;
export const parse = (html) => enhance(new DOMParser().parseFromString(html, "text/html"));

export function reasonIn(page, status) {
  return page.querySelector("#problem, #refusal")?.textContent.trim() || `The server answered with error ${status}.`;
}

export function problemLine(...content) {
  const line = Object.assign(document.createElement("p"), { className: "problem" });
  line.append(...content);
  return line;
}

// What a page says when one of its own requests finds the login ended. Only a person's request may leave the page.
export function loginOffer() {
  return ["Your login has ended. ", Object.assign(document.createElement("a"), { href: loginAddress(), textContent: "Log in again" })];
}

// The error takes the place of what was asked for, so that an old answer is not taken for the new one.
function showIn(target, ...reason) {
  target.replaceChildren(Object.assign(problemLine(...reason), { role: "alert" }));
}

document.addEventListener("htmx:beforeOnLoad", (event) => {
  const { xhr, target, requestConfig } = event.detail;
  if (!needsLogin(xhr.status, xhr.responseURL)) return;
  event.preventDefault();
  if (requestConfig.triggeringEvent?.isTrusted) location.assign(loginAddress());
  else showIn(target, ...loginOffer());
});
document.addEventListener("htmx:responseError", ({ detail }) => {
  showIn(detail.target, reasonIn(parse(detail.xhr.responseText), detail.xhr.status));
});
document.addEventListener("htmx:sendError", ({ detail }) => showIn(detail.target, UNREACHABLE));
