"use strict";

const byId = (id) => document.getElementById(id);
const container = document.createElement("video").canPlayType('video/mp4; codecs="avc1.640028"') ? "mp4" : "webm";
const videoAddress = (name) => `videos/${name}.${container}${location.search}`;

// The longest that systems allow between the halves of a double click. A video takes no answer until it has played
// this long, or the second half would answer it unseen.
const SEEN_AFTER_MS = 500;

// Gives the server's reply. What it throws has a `status`, and a message that tells the user what to do.
async function post(path, request) {
  const response = await fetch(path + location.search, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ container, ...request }),
  }).catch(() => null);
  if (response?.ok) return response.json();
  const status = response?.status;
  const restarted = status === 403 && "The command has been started again: open its new address.";
  throw Object.assign(new Error(restarted || (await response?.text()) || "Is the command still running?"), { status });
}

function showTrouble(text) {
  byId("trouble").firstChild.textContent = text;
  byId("trouble").hidden = !text;
}

const nextEvent = (video, event) =>
  new Promise((resolve, reject) => {
    video.addEventListener(event, resolve, { once: true });
    video.addEventListener("error", () => reject(new Error("The browser could not play it.")), { once: true });
  });

// A button names its action in `data-do`. `actionOf` gives the function for a key, if it has one.
function listen(actions, actionOf) {
  document.addEventListener("click", (event) => {
    const button = event.target.closest("[data-do]");
    if (!button) return;
    if (event.detail) button.blur(); // or Space would press it again
    actions[button.dataset.do](button.dataset.value, event);
  });
  document.addEventListener("keydown", (event) => {
    const pressesAButton = [" ", "Enter"].includes(event.key) && event.target.closest("button");
    const act = !pressesAButton && !event.altKey && actionOf(event);
    if (!act) return;
    event.preventDefault();
    if (!event.repeat) act();
  });
}
