"use strict";

const form = document.getElementById("filters");
const gallery = document.getElementById("gallery");
const controls = form.elements;
const folded = (text) => text.normalize("NFKC").toLowerCase();

const clips = [...gallery.children].map((article, place) => {
  const labelled = article.querySelectorAll("figure.best");
  const winners = labelled.length ? labelled : article.querySelectorAll("figure.chosen");
  return {
    article,
    place,
    confidence: Number(article.dataset.confidence),
    probability: Number(article.dataset.probability),
    winners: [...winners].map((figure) => figure.dataset.view),
    text: folded([...article.querySelectorAll(".narrations p:not(.none), q")].map((part) => part.textContent).join("\n")),
  };
});

function matches({ article, winners, text }) {
  const { take, split, view, kind, words } = controls;
  return (
    (!take.value || article.dataset.take === take.value) &&
    (!split.value || article.dataset.split === split.value) &&
    (!view.value || winners.includes(view.value)) &&
    (!kind.value || article.dataset.kinds.split(" ").includes(kind.value)) &&
    folded(words.value).split(/\s+/).every((word) => text.includes(word))
  );
}

function sort() {
  const sign = controls.order.value.startsWith("-") ? -1 : 1;
  const key = controls.order.value.slice(1);
  const rank = (clip) => (Number.isNaN(clip[key]) ? Infinity : sign * clip[key]);
  clips.sort((one, other) => rank(one) - rank(other) || one.place - other.place);
  for (const clip of clips) gallery.append(clip.article);
}

function update() {
  for (const clip of clips) clip.article.hidden = !matches(clip);
  controls.count.textContent = `${clips.filter((clip) => !clip.article.hidden).length} of ${clips.length}`;
  document.body.classList.toggle("attending", Boolean(controls.attention?.checked));
}

function clearFilters() {
  for (const name of ["take", "split", "view", "kind", "words"]) controls[name].value = "";
}

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", ({ target }) => {
  if (target === controls.order) sort();
  update();
  const section = document.getElementById("clips");
  if (target !== controls.attention && section.getBoundingClientRect().top < 0) section.scrollIntoView();
});

// A link to a take shows its clips, and a link to a clip lifts any filter that hides it.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || !(link.dataset.take || document.getElementById(link.getAttribute("href").slice(1)).hidden)) return;
  clearFilters();
  controls.take.value = link.dataset.take ?? "";
  update();
});

form.hidden = !clips.length;
update();
