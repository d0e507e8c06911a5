// The server renders every view. This adds keys, and shows a view only once the server has answered.
"use strict";

const POLL_MS = 700;
const PATIENCE_MS = 300;
// Someone who moves quickly through a queue should not leave a slow question behind for each row.
const SETTLE_MS = 250;
const NO_SERVER = "The server does not answer. Start pykeen-ate review again, and open the address that it prints.";

let isBusy = false;
let isAsking = false;
let timers = [];

const byId = (id) => document.getElementById(id);

function say(id, text) {
  byId(id).textContent = text;
  byId(id).hidden = !text;
}

// Gives the response, or throws an error whose message is for the user.
async function call(address, body) {
  let response;
  try {
    response = await fetch(address, body ? { method: "POST", body } : {});
  } catch {
    throw new Error(NO_SERVER);
  }
  if (response.ok) return response;
  const text = await response.text();
  throw new Error(parse(text).querySelector("#error p")?.textContent ?? text);
}

function parse(html) {
  return new DOMParser().parseFromString(html, "text/html");
}

function show(page) {
  byId("view").replaceWith(page.getElementById("view"));
  document.title = page.title;
  scrollTo(0, 0);
  settle();
}

// Runs one request of the user's at a time, so that a key never acts on a proposal that is not yet shown.
async function act(work, failure, waiting) {
  if (isBusy) return;
  isBusy = true;
  document.body.ariaBusy = "true";
  const timer = setTimeout(() => say("waiting", waiting), PATIENCE_MS);
  say("failure", "");
  try {
    await work();
  } catch (error) {
    say("failure", `${failure} ${error.message}`);
  } finally {
    clearTimeout(timer);
    say("waiting", "");
    document.body.ariaBusy = "false";
    isBusy = false;
  }
}

async function visit(address, body) {
  await display(await call(address, body));
}

async function display(response) {
  const page = parse(await response.text());
  const isSameView = new URL(response.url).pathname === location.pathname;
  history[isSameView ? "replaceState" : "pushState"](null, "", response.url);
  show(page);
}

async function download(address) {
  const response = await call(address);
  // The server sends the view again if the file would lack something that this one does not tell of.
  if (response.redirected) return display(response);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = response.headers.get("Content-Disposition").split("filename=")[1];
  link.click();
}

function settle() {
  timers.forEach(clearTimeout);
  timers = [setTimeout(findAlternatives, SETTLE_MS), setTimeout(poll, POLL_MS)];
  (document.querySelector("[data-first]") ?? document.querySelector("main")).focus({ preventScroll: true });
}

async function findAlternatives() {
  const section = byId("alternatives");
  if (!section || isAsking) return;
  isAsking = true;
  try {
    const response = await call(section.dataset.from, new URLSearchParams(new FormData(byId("decide"))));
    section.replaceChildren(...parse(await response.text()).body.childNodes);
  } catch (error) {
    section.textContent = `No alternatives could be found. ${error.message}`;
  }
  isAsking = false;
  if (!section.isConnected) findAlternatives();
}

// Fills in the queues and their counts as they become ready.
async function poll() {
  const tabs = byId("tabs");
  if (!document.querySelector("[data-poll]")) return;
  try {
    const page = parse(await (await call(location.href)).text());
    if (!tabs.isConnected) return;
    const isTyping = document.activeElement.matches("input");
    if (byId("pending") && !isTyping && byId("pending").textContent !== page.getElementById("pending")?.textContent) {
      return show(page);
    }
    const counts = page.querySelectorAll("#tabs small");
    tabs.querySelectorAll("small").forEach((count, position) => count.replaceWith(counts[position]));
    tabs.toggleAttribute("data-poll", page.getElementById("tabs").hasAttribute("data-poll"));
    timers.push(setTimeout(poll, POLL_MS));
  } catch (error) {
    say("failure", error.message);
  }
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  const fields = new URLSearchParams(new FormData(form, event.submitter));
  const address = event.submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  const { waiting } = form.dataset;
  if ("download" in form.dataset) act(() => download(`${address}?${fields}`), "Not downloaded.", "Exporting…");
  else if (form.method === "get") act(() => visit(`${address}?${fields}`), "That did not work.", "Loading…");
  else act(() => visit(address, fields), waiting ? "That did not work." : "Not saved.", waiting ?? "Saving…");
});

document.addEventListener("click", (event) => {
  // By the second half of a double click, the button may belong to the next proposal.
  if (event.detail > 1 && event.target.closest("button")) return event.preventDefault();
  const link = event.target.closest("a");
  if (link?.origin !== location.origin || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  act(() => visit(link.href), "That did not work.", "Loading…");
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    say("failure", "");
    document.querySelector("main").focus({ preventScroll: true });
  }
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select, textarea")) return;
  const target = [...document.querySelectorAll("[data-key]")].find((x) => x.dataset.key === event.key.toLowerCase());
  // A key that is held down may move through a queue, and never decides one row after another.
  if (!target || (event.repeat && !target.matches("a"))) return;
  event.preventDefault();
  if (target.matches("input, select, [data-focus]")) {
    target.focus();
    target.select?.();
  } else {
    target.click();
  }
});

addEventListener("popstate", () => location.reload());
settle();
