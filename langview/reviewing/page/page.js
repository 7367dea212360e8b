"use strict";

const VIEW_KEYS = [..."1234567890-="];
const COLOURS = ["#56b4e9", "#e69f00", "#cc79a7", "#4cc9a0", "#f0e442", "#f2845c", "#b79cf0", "#9bc53d", "#c9a877", "#8fd8e0", "#f4a6b8", "#c4c9d0"];
const GAP = 8; // these three are as in the style sheet
const BORDERS = 4;
const CAPTION = 34;
const LEAST_WIDTH = 100;
const MOST_NUMBERED_CLIPS = 60;

// Kept by the address, whose token is new at each start of the server. So a reload loses neither place nor undo.
const kept = JSON.parse(sessionStorage.getItem(location.search)) ?? { where: null, undos: [] };
let method = null;
let turn = null;
let tiles = null; // null until the clip plays
let marks = null;
let seen = false;
let seenTimer;
let busy = false;
let retry = null;

const make = (tag, properties = {}) => Object.assign(document.createElement(tag), properties);
const percent = (share) => `${Math.round(100 * share)}%`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const colourOf = (index) => COLOURS[index % COLOURS.length];
const modelWord = () => (method?.startsWith("selector") ? "selection" : "label");
const capital = (word) => word[0].toUpperCase() + word.slice(1);
const isBlind = () => kept.where.order === "sample";
const canJudge = () => seen && !busy && !retry;
const say = (text) => (byId("status").textContent = text);

function clock(seconds) {
  const tenths = Math.round(Math.max(seconds, 0) * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

// Sends a step, and shows the turn that comes back. The page moves on only when the server has stored the step.
async function ask(step, said = "") {
  if (busy) return;
  const request = { ...kept.where, ...step };
  const changes = !["resume", "show"].includes(request.action);
  busy = true;
  retry = null;
  showTrouble("");
  if (request.order !== kept.where.order || request.against !== kept.where.against) say("Reading the clips…");
  refresh();
  try {
    turn = await post("turn", request);
    if (turn.undo) kept.undos.push({ ...kept.where, undo: turn.undo });
    if (request.action === "undo") kept.undos.pop();
    kept.where = { order: request.order, against: request.against, position: turn.position, place: turn.clip?.place };
    sessionStorage.setItem(location.search, JSON.stringify(kept));
    say(said);
    show();
  } catch (error) {
    showTrouble(`${changes ? "This may not have been saved." : "The clips could not be read."} ${error.message}`);
    retry = () => ask(step, said);
    say("");
  }
  busy = false;
  byId("order").value = `${kept.where.order} ${kept.where.against ?? ""}`;
  refresh();
}

function show() {
  const { clip, done, total, position } = turn;
  player.stop();
  clearTimeout(seenTimer);
  seen = false;
  tiles = null;
  const saved = (kind) => new Set(clip?.judged?.[kind].filter((view) => clip.views.includes(view)));
  marks = { good: saved("good"), poor: saved("poor"), several: false, awaitsPoor: false };
  byId("clip").hidden = !clip;
  byId("finished").hidden = Boolean(clip);
  document.body.classList.toggle("blind", isBlind());
  const where = clip && total ? `${(position + 1).toLocaleString("en")} of ${total.toLocaleString("en")} · ` : "";
  byId("count").textContent = `${where}${done.toLocaleString("en")} done`;
  Object.assign(byId("progress"), { max: total || 1, value: done });
  if (clip) {
    showClip(clip);
    play(clip);
  } else {
    byId("ending").textContent = total ? "All done" : "No clips";
    byId("outcome").textContent = `${total ? `You have been through ${counted(total, "clip")}, and every choice is saved.` : "There is no such clip."} The menu above has the other orders.`;
    showAccuracy();
  }
}

function showClip(clip) {
  const [take, start, end] = clip.place;
  const facts = [`${clock(start)}–${clock(end)}`];
  if (clip.confidence !== null) facts.push(`confidence ${percent(clip.confidence)}`);
  if (clip.judged) facts.push(clip.judged.good.length + clip.judged.poor.length ? "judged" : "skipped");
  byId("narration").textContent = clip.narrations.join("\n");
  byId("facts").replaceChildren(make("b", { textContent: take }), ` · ${facts.join(" · ")}`);
  byId("stage").className = "loading";
  byId("stage").replaceChildren(...clip.views.map((view, index) => {
    const figure = byId("tile").content.firstElementChild.cloneNode(true);
    figure.style.setProperty("--view", colourOf(index));
    figure.classList.toggle("model", clip.model.includes(view));
    figure.querySelector("kbd").textContent = VIEW_KEYS[index] ?? "·";
    Object.assign(figure.querySelector("b"), { textContent: view, title: view });
    for (const button of figure.querySelectorAll("button")) {
      button.dataset.value = index;
      button.ariaLabel = button.dataset.do === "choose" ? `Choose ${view}` : `${view} is ${button.dataset.do}`;
    }
    const tags = figure.querySelector(".tags");
    if (clip.model.includes(view)) tags.append(make("span", { textContent: kept.where.against ? method : capital(modelWord()) }));
    if (clip.rival.includes(view)) tags.append(make("span", { textContent: kept.where.against, className: "rival" }));
    return figure;
  }));
  showTimeline(clip);
  arrange();
}

async function play(clip) {
  try {
    const mosaic = await player.fetch([clip.video, ...turn.ahead]);
    if (clip !== turn.clip) return;
    const { start, rate, frames } = mosaic.timing;
    const figures = [...byId("stage").children];
    tiles = mosaic.tiles;
    tiles.forEach(({ lack, frames }, index) => {
      figures[index].querySelector(".lack").textContent = lack ? `${frames ? "In part no" : "No"} picture: ${lack}` : "";
    });
    for (const [name, time] of [["--from", clip.place[1]], ["--to", clip.place[2]]]) {
      byId("scrub").style.setProperty(name, percent(((time - start) * rate) / frames));
    }
    arrange();
    player.play(mosaic, figures.map((figure) => figure.querySelector("canvas")));
    byId("stage").classList.remove("loading");
    seenTimer = setTimeout(() => {
      seen = true;
      refresh();
    }, SEEN_AFTER_MS);
  } catch (error) {
    if (clip !== turn.clip) return;
    showTrouble(`The video could not be loaded. ${error.message}`);
    retry = () => ask({ action: "show" });
    refresh();
  }
  showAccuracy();
}

// Takes the number of columns that gives the pictures most room.
function arrange() {
  const stage = byId("stage");
  const count = stage.children.length;
  const shapes = tiles?.map(({ width, height }) => width / height) ?? [16 / 9];
  let best = { area: -1 };
  for (let columns = 1; columns <= count; columns++) {
    const rows = Math.ceil(count / columns);
    const width = (stage.clientWidth - 1 + GAP) / columns - GAP - BORDERS;
    const height = Math.max(1, Math.min((stage.clientHeight + GAP) / rows - GAP - BORDERS - CAPTION, width / Math.min(...shapes)));
    const area = shapes.reduce((sum, shape) => sum + Math.min(width, height * shape) ** 2 / shape, 0);
    if (area > best.area) best = { area, columns, width, height };
  }
  if (!count) return;
  const width = Math.floor(Math.min(best.width, Math.max(best.height * Math.max(...shapes), LEAST_WIDTH))) + BORDERS;
  stage.style.paddingInline = `${(stage.clientWidth - 1 + GAP - best.columns * (width + GAP)) / 2}px`;
  stage.style.setProperty("--width", `${width}px`);
  stage.style.setProperty("--height", `${Math.floor(best.height) + BORDERS + CAPTION}px`);
}

function showTimeline({ timeline, duration, views, place }) {
  const block = (className, start, end) => {
    const element = make("i", { className });
    Object.assign(element.style, { left: `${(100 * start) / duration}%`, width: `${(100 * (end - start)) / duration}%` });
    return element;
  };
  const lane = (key) => {
    const element = make("div", { className: "lane" });
    for (const clip of timeline) {
      const chosen = (clip[key] ?? []).map((view) => views.indexOf(view)).filter((index) => index >= 0);
      const mark = block(key === "good" && clip.good?.length === 0 ? "skipped" : "", clip.start, clip.end);
      const stripes = chosen.map((index, at) => `${colourOf(index)} 0 ${percent((at + 1) / chosen.length)}`);
      if (chosen.length) mark.style.setProperty("--view", `linear-gradient(${stripes})`);
      if ((clip.end - clip.start) * MOST_NUMBERED_CLIPS > duration) mark.textContent = chosen.map((index) => VIEW_KEYS[index]).join(" ");
      mark.title = `${clock(clip.start)} ${chosen.map((index) => views[index]).join(", ")}`;
      element.append(mark);
    }
    return element;
  };
  const lanes = { ...(method && !isBlind() && { model: capital(modelWord()) }), good: "Yours" };
  byId("lane-names").replaceChildren(...Object.values(lanes).map((textContent) => make("span", { textContent })));
  byId("timeline").replaceChildren(...Object.keys(lanes).map(lane), block("here", place[1], place[2]));
  byId("duration").textContent = clock(duration);
}

async function showAccuracy() {
  const figures = method && (await post("accuracy").catch(() => null));
  if (!figures) return;
  if (!figures.clips) return byId("accuracy").replaceChildren("Accuracy: judge the random sample to see it");
  const [low, high] = figures.pair_accuracy_interval.map(percent);
  const rest = ` (${low} to ${high}) in ${counted(figures.clips, "sampled clip")}`;
  byId("accuracy").replaceChildren("Pair accuracy ", make("b", { textContent: percent(figures.pair_accuracy) }), rest);
}

// What Enter saves as good: the views so marked, or else the model's, or else all that are not marked poor.
function toSave() {
  const allowed = (views) => views.filter((view) => !marks.poor.has(view) && tiles?.[turn.clip.views.indexOf(view)].frames !== 0);
  if (marks.good.size) return [...marks.good];
  const model = allowed(turn.clip.model);
  return model.length || !marks.poor.size ? model : allowed(turn.clip.views);
}

function refresh() {
  const clip = turn?.clip;
  const enabled = {
    previous: turn?.position > 0,
    next: turn?.position + 1 < turn?.total,
    skip: canJudge(),
    undo: kept.undos.length,
    withdraw: clip?.judged,
    save: clip && canJudge() && toSave().length + marks.poor.size,
  };
  for (const [action, can] of Object.entries(enabled)) document.querySelector(`footer [data-do=${action}]`).disabled = busy || !can;
  byId("order").disabled = busy;
  byId("save").lastChild.textContent = clip?.model.length && !marks.good.size && !marks.poor.size ? `Keep the ${modelWord()}` : "Save";
  byId("stage").classList.toggle("marking-poor", Boolean(marks?.awaitsPoor));
  clip?.views.forEach((view, index) => {
    const figure = byId("stage").children[index];
    const [picture, good, poor] = figure.querySelectorAll("button");
    const isBlank = tiles?.[index].frames === 0;
    picture.disabled = !canJudge() || isBlank;
    good.disabled = isBlank;
    for (const [kind, button] of [["good", good], ["poor", poor]]) {
      figure.classList.toggle(kind, marks[kind].has(view));
      button.ariaPressed = marks[kind].has(view);
    }
  });
}

// A key does what its button does, and nothing while that is disabled.
function press(action, index) {
  const button = document.querySelector(`button[data-do=${action}]${index === undefined ? "" : `[data-value="${index}"]`}`);
  if (turn?.clip || index === undefined) button?.click();
}

function toggle(kind, index) {
  const view = turn.clip.views[index];
  if (!marks[kind].delete(view)) marks[kind].add(view);
  marks[kind === "good" ? "poor" : "good"].delete(view);
  marks.several ||= kind === "good";
  marks.awaitsPoor = false;
  say("Not saved yet.");
  refresh();
}

function save(good) {
  const poor = [...marks.poor].filter((view) => !good.includes(view));
  const parts = [good.join(", "), poor.length && `poor: ${poor.join(", ")}`];
  ask({ action: "choose", good, poor }, `Saved ${parts.filter(Boolean).join("; ")}`);
}

const go = (position) => ask({ action: "show", position, place: null });

const actions = {
  choose: (index) => save([...new Set([...(marks.several ? marks.good : []), turn.clip.views[index]])]),
  good: (index) => toggle("good", index),
  poor: (index) => toggle("poor", index),
  save: () => save(toSave()),
  skip: () => ask({ action: "skip" }, "Skipped"),
  withdraw: () => ask({ action: "withdraw" }, "Withdrawn"),
  undo: () => ask({ ...kept.undos.at(-1), action: "undo" }, "Undone"),
  previous: () => go(turn.position - 1),
  next: () => go(turn.position + 1),
  pause: player.toggle,
  speed: () => player.changeSpeed(),
  retry: () => retry?.(),
  visit(_, { clientX }) {
    if (isBlind()) return say("The sample takes only the clips that it draws.");
    const { left, width } = byId("timeline").getBoundingClientRect();
    const time = ((clientX - left) / width) * turn.clip.duration;
    const distance = ({ start, end }) => 1e3 * Math.max(start - time, time - end, 0) + Math.abs(start + end - 2 * time);
    const { start, end } = turn.clip.timeline.reduce((one, other) => (distance(other) < distance(one) ? other : one));
    ask({ action: "show", place: [turn.clip.place[0], start, end] });
  },
};

function awaitPoor(now) {
  if (!turn?.clip) return;
  marks.awaitsPoor = now;
  say(now ? "Which view is poor? Press its number." : "");
  refresh();
}

const KEYS = {
  enter: () => press("save"),
  s: () => press("skip"),
  u: () => press("undo"),
  backspace: () => press("undo"),
  delete: () => press("withdraw"),
  arrowleft: () => press("previous"),
  arrowright: () => press("next"),
  arrowup: () => player.changeSpeed(1),
  arrowdown: () => player.changeSpeed(-1),
  " ": player.toggle,
  ",": () => player.step(-1),
  ".": () => player.step(1),
  x: () => awaitPoor(!marks?.awaitsPoor),
  "?": () => byId("keys").togglePopover(),
};

listen(actions, ({ key, code, shiftKey, ctrlKey, metaKey, target }) => {
  if (target === byId("order")) return null;
  if (ctrlKey || metaKey) return key === "z" && KEYS.u;
  // By the key's place, since Shift changes its sign, and so do other layouts. On some, `?` has the place of `-`.
  const index = VIEW_KEYS.indexOf({ Minus: "-", Equal: "=" }[code] ?? code.match(/^(?:Digit|Numpad)(\d)$/)?.[1]);
  if (index < 0 || !(index < turn?.clip?.views.length)) return KEYS[key.toLowerCase()];
  return () => press(marks.awaitsPoor ? "poor" : shiftKey ? "good" : "choose", index);
});

byId("scrub").addEventListener("input", ({ target }) => player.seek(Number(target.value)));
byId("order").addEventListener("change", ({ target }) => {
  const [order, against] = target.value.split(" ");
  target.blur();
  ask({ action: "resume", order, against: against || null, position: 0, place: null });
});
new ResizeObserver(arrange).observe(byId("stage"), { box: "border-box" });

async function start() {
  try {
    const { order, against, rivals, ...rest } = await post("start");
    method = rest.method;
    const orders = [
      ...(method ? [["doubtful ", "Doubtful first"]] : []),
      ...rivals.map((rival) => [`differ ${rival}`, `Differs from ${rival}`]),
      ["sample ", "Random sample, blind"],
      ["take ", "By take and time"],
    ];
    byId("method").textContent = method;
    byId("order").replaceChildren(...orders.map(([value, textContent]) => make("option", { value, textContent })));
    const action = kept.where?.place ? "show" : "resume";
    kept.where ??= { order, against, position: 0 };
    await ask({ action }, "Choose the best view.");
  } catch (error) {
    showTrouble(`The clips could not be read. ${error.message}`);
    retry = start;
  }
}

refresh();
start();
