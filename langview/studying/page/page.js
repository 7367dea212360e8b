"use strict";

const byId = (id) => document.getElementById(id);
const videos = [byId("left"), byId("right")];
const choices = [...document.querySelectorAll("[data-choice]")];
const container = videos[0].canPlayType('video/mp4; codecs="avc1.640028"') ? "mp4" : "webm";
const KEYS = { ArrowLeft: "left", ArrowRight: "right", ArrowDown: "tie", 1: "left", 2: "right", 0: "tie" };
const DRIFT_SECONDS = 0.02;

let judge = sessionStorage.getItem("judge");
let turn = null;
let shownAt = null; // null until both videos play, so that nobody answers what they have not seen
let busy = false;
let paused = false;
let retry = null;

function show(screen) {
  for (const id of ["welcome", "question", "finished"]) byId(id).hidden = id !== screen;
}

function setBusy(now) {
  busy = now;
  byId("question").classList.toggle("waiting", shownAt === null);
  for (const button of choices) button.disabled = busy || shownAt === null;
  for (const button of document.querySelectorAll("[data-do=back]")) button.disabled = busy || !turn?.previous;
  for (const button of document.querySelectorAll("[data-do=stop]")) button.disabled = busy;
}

// Sends an answer or a wish, and shows the turn that comes back. What fails can be sent again as it was.
async function ask(request) {
  shownAt = retry = null;
  setBusy(true);
  byId("trouble").hidden = true;
  let advice = "Is the study still running?";
  try {
    const response = await fetch(`turn${location.search}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ judge, container, ...request }),
    });
    if (response.status === 409) return await ask({}); // the pair is not this judge's
    if (response.status === 403) advice = "The study has been started again: open its new address.";
    if (!response.ok) throw new Error(response.statusText);
    turn = await response.json();
    request = { again: turn.ticket };
    for (const button of choices) button.classList.remove("given");
    await (turn.ticket ? play() : finish());
  } catch {
    const what = request.answer ? "Your answer may not have been saved." : "The videos could not be loaded.";
    byId("trouble").firstChild.textContent = `${what} ${advice}`;
    byId("trouble").hidden = false;
    retry = request;
  }
  setBusy(false);
}

const next = (video, event) =>
  new Promise((resolve, reject) => {
    video.addEventListener(event, resolve, { once: true });
    video.addEventListener("error", reject, { once: true });
  });

async function play() {
  show("question");
  byId("count").textContent = `${turn.done + 1} of ${turn.total}`;
  Object.assign(byId("progress"), { max: turn.total, value: turn.done });
  for (const video of videos) {
    video.src = `videos/${turn.ticket}-${video.id}.${container}${location.search}`;
    video.load(); // phones may ignore `preload`
  }
  await Promise.all(videos.map((video) => next(video, "loadeddata")));
  setPaused(false);
  shownAt = performance.now();
}

function finish() {
  show("finished");
  setPaused(true);
  const lost = turn.unplayable ? ` ${turn.unplayable} could not be played: please tell whoever runs the study.` : "";
  byId("thanks").textContent = turn.total ? "Thank you" : "Nothing to show";
  byId("outcome").textContent = (turn.total ? `You have judged all ${turn.total} pairs, and your answers are saved.` : "No pair is left.") + lost;
}

function setPaused(now) {
  paused = now;
  byId("pause").textContent = paused ? "Play" : "Pause";
  // A phone that saves power refuses to play until the judge taps.
  const refused = (error) => error.name === "NotAllowedError" && setPaused(true);
  for (const video of videos) paused ? video.pause() : video.play().catch(refused);
}

// The two loop as one, and in between the right one speeds up or slows down to stay with the left.
async function rewind() {
  if (!videos.every((video) => video.ended)) return;
  for (const video of videos) video.currentTime = 0;
  await Promise.allSettled(videos.map((video) => next(video, "seeked")));
  if (shownAt !== null) setPaused(paused);
}

function keepInStep() {
  const behind = videos[0].currentTime - videos[1].currentTime;
  videos[1].playbackRate = Math.abs(behind) < DRIFT_SECONDS ? 1 : Math.min(2, Math.max(0.5, 1 + 4 * behind));
}

function answer(choice) {
  if (busy || shownAt === null) return;
  choices.find((button) => button.dataset.choice === choice).classList.add("given");
  const seconds = Math.round(performance.now() - shownAt) / 1000;
  ask({ answer: { ticket: turn.ticket, choice, seconds } });
}

const actions = {
  back: () => !busy && turn?.previous && ask({ again: turn.previous }),
  pause: () => shownAt !== null && setPaused(!paused),
  retry: () => retry && ask(retry),
  stop() {
    sessionStorage.removeItem("judge");
    turn = shownAt = retry = null;
    byId("trouble").hidden = true;
    setPaused(true);
    show("welcome");
    byId("judge").value = "";
    byId("judge").focus();
  },
};

for (const video of videos) video.addEventListener("ended", rewind);
setInterval(keepInStep, 50);

byId("welcome").addEventListener("submit", (event) => {
  event.preventDefault();
  judge = byId("judge").value;
  sessionStorage.setItem("judge", judge);
  if (!busy) ask({});
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-choice], [data-do]");
  if (!button) return;
  if (event.detail) button.blur(); // or Space would press it again
  button.dataset.choice ? answer(button.dataset.choice) : actions[button.dataset.do]();
});

document.addEventListener("keydown", (event) => {
  if (!byId("welcome").hidden || event.altKey || event.ctrlKey || event.metaKey) return;
  const pauses = event.key === " " && !event.target.closest("button");
  const act = event.key in KEYS ? () => answer(KEYS[event.key]) : pauses ? actions.pause : event.key === "Backspace" && actions.back;
  if (!act) return;
  event.preventDefault();
  if (!event.repeat) act();
});

if (judge) ask({});
