"use strict";

const videos = [byId("left"), byId("right")];
const choices = [...document.querySelectorAll("[data-do=answer]")];
const KEYS = { ArrowLeft: "left", ArrowRight: "right", ArrowDown: "tie", 1: "left", 2: "right", 0: "tie" };
const DRIFT_SECONDS = 0.02;

let judge = sessionStorage.getItem("judge");
let turn = null;
let shownAt = null; // null until both videos play, so that nobody answers what they have not seen
let seen = false;
let seenTimer;
let busy = false;
let paused = false;
let retry = null;

function show(screen) {
  for (const id of ["welcome", "question", "finished"]) byId(id).hidden = id !== screen;
}

const canAnswer = () => !busy && seen;

function mark(choice) {
  for (const button of choices) button.setAttribute("aria-pressed", button.dataset.value === choice);
}

function forgetVideos() {
  clearTimeout(seenTimer);
  shownAt = retry = null;
  seen = false;
  showTrouble("");
}

function setBusy(now) {
  busy = now;
  byId("question").classList.toggle("loading", shownAt === null);
  for (const button of choices) button.disabled = !canAnswer();
  for (const button of document.querySelectorAll("[data-do=back]")) button.disabled = busy || !turn?.previous;
  for (const button of document.querySelectorAll("[data-do=stop]")) button.disabled = busy;
}

// Sends an answer or a wish, and shows the turn that comes back. What fails can be sent again as it was.
async function ask(request) {
  forgetVideos();
  setBusy(true);
  try {
    turn = await post("turn", { judge, ...request });
    request = { again: turn.ticket };
    mark(turn.choice);
    await (turn.ticket ? play() : finish());
  } catch (error) {
    if (error.status === 409) return ask({}); // the pair is not this judge's
    showTrouble(`${request.answer ? "Your answer may not have been saved." : "The videos could not be loaded."} ${error.message}`);
    retry = request;
  }
  setBusy(false);
}

async function play() {
  show("question");
  byId("name").textContent = judge.trim();
  byId("count").textContent = `${turn.done + 1} of ${turn.total}`;
  Object.assign(byId("progress"), { max: turn.total, value: turn.done });
  for (const video of videos) {
    video.src = videoAddress(`${turn.ticket}-${video.id}`);
    video.load(); // phones may ignore `preload`
  }
  await Promise.all(videos.map((video) => nextEvent(video, "loadeddata")));
  setPaused(false);
  shownAt = performance.now();
  seenTimer = setTimeout(() => {
    seen = true;
    setBusy(false);
  }, SEEN_AFTER_MS);
}

function finish() {
  show("finished");
  setPaused(true);
  const lost = turn.unplayable ? ` ${turn.unplayable} could not be played: please tell whoever runs the study.` : "";
  byId("thanks").textContent = turn.total ? `Thank you, ${judge.trim()}` : "Nothing to show";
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
  await Promise.allSettled(videos.map((video) => nextEvent(video, "seeked")));
  if (shownAt !== null) setPaused(paused);
}

function keepInStep() {
  const behind = videos[0].currentTime - videos[1].currentTime;
  videos[1].playbackRate = Math.abs(behind) < DRIFT_SECONDS ? 1 : Math.min(2, Math.max(0.5, 1 + 4 * behind));
}

function answer(choice) {
  if (!canAnswer()) return;
  mark(choice);
  const seconds = Math.round(performance.now() - shownAt) / 1000;
  ask({ answer: { ticket: turn.ticket, choice, seconds } });
}

const actions = {
  answer,
  back: () => !busy && turn?.previous && ask({ again: turn.previous }),
  pause: () => shownAt !== null && setPaused(!paused),
  retry: () => retry && ask(retry),
  stop() {
    sessionStorage.removeItem("judge");
    turn = null;
    forgetVideos();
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

listen(actions, ({ key, ctrlKey, metaKey }) => {
  if (!byId("welcome").hidden || ctrlKey || metaKey) return null;
  return key in KEYS ? () => answer(KEYS[key]) : { " ": actions.pause, Backspace: actions.back }[key];
});

if (judge) ask({});
