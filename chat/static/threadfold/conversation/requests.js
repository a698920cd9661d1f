// Asks the server for the page, one request at a time, so that an old answer never replaces a newer one.
import { loginOffer, needsLogin, parse, reasonIn } from "../site/failures.js";
import { refreshAddress } from "./address.js";
import { byId, report } from "./page.js";
import { redraw } from "./redraw.js";

const RETRY_MS = 3000;
let queue = Promise.resolve();
let refreshQueued = false;
let retry;

export function inTurn(task) {
  queue = queue.then(task).catch(reportError);
  return queue;
}

// Gives the `page`, or else a `refusal` in words. Without a `status`, no answer came.
export async function load(url, options) {
  let response, html;
  try {
    response = await fetch(url, options);
    html = await response.text();
  } catch {
    return {};
  }
  const { status } = response;
  if (needsLogin(status, response.url)) return { status, loggedOut: true };
  const page = parse(html);
  if (response.ok && page.getElementById("tail")) return { status, page };
  if (page.querySelector("#refusal[data-code=no_conversation]") && byId("continue-copy")?.hasAttribute("data-shared")) {
    byId("continue-copy").hidden = true;
    return { status, refusal: "This is no longer shared with you." };
  }
  return { status, refusal: reasonIn(page, status), answer: page };
}

export function refresh() {
  if (refreshQueued) return;
  refreshQueued = true;
  inTurn(async () => {
    refreshQueued = false;
    clearTimeout(retry);
    const { status, page, refusal, loggedOut } = await load(refreshAddress());
    if (page) redraw(page);
    else if (loggedOut) report(...loginOffer());
    else if (status < 500) report(refusal);
    else retry = setTimeout(refresh, RETRY_MS);
  });
}
