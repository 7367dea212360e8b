"use strict";

// Loads clips' videos ahead of time, and plays one. A video has all views side by side, and each goes to a canvas.
const player = (() => {
  const SPEEDS = [0.25, 0.5, 1, 1.5, 2, 4];
  const MOST_KEPT = 8;
  const loads = new Map(); // by name, the least recently wanted first
  const whole = document.createElement("canvas");
  let wanted = [];
  let loading = 0;
  let current = null;
  let paused = false;
  let speed = 1;

  async function load(name) {
    const mosaic = await post("mosaic", { name });
    const video = Object.assign(document.createElement("video"), { muted: true, loop: true, playsInline: true, preload: "auto" });
    video.src = videoAddress(name);
    video.load(); // phones may ignore `preload`
    await nextEvent(video, "loadeddata");
    return { ...mosaic, video };
  }

  // The server encodes only what is asked for. So the clip on show comes first, and the others wait for their turn.
  function pump() {
    for (const [rank, name] of wanted.entries()) {
      const entry = loads.get(name);
      if (entry.started || loading >= (rank ? 1 : 2)) continue;
      entry.started = true;
      loading += 1;
      load(name)
        .then(entry.resolve, (error) => {
          entry.failed = true;
          entry.reject(error);
        })
        .finally(() => {
          loading -= 1;
          pump();
        });
    }
  }

  function want(names) {
    wanted = names;
    for (const name of names) {
      let entry = loads.get(name);
      if (!entry || entry.failed) {
        entry = {};
        entry.ready = new Promise((resolve, reject) => Object.assign(entry, { resolve, reject }));
        entry.ready.catch(() => {}); // it is tried again when its turn comes
      }
      loads.delete(name);
      loads.set(name, entry);
    }
    for (const [name, { ready }] of [...loads].slice(0, -MOST_KEPT)) {
      loads.delete(name);
      ready.then(release, () => {});
    }
    pump();
  }

  function release({ video }) {
    video.removeAttribute("src");
    video.load();
  }

  function draw() {
    const { video, tiles, timing, canvases } = current;
    // One copy first: the video may move on between two reads of it.
    whole.getContext("2d").drawImage(video, 0, 0);
    tiles.forEach(({ left, top, width, height }, index) =>
      canvases[index].getContext("2d").drawImage(whole, left, top, width, height, 0, 0, width, height));
    byId("scrub").value = Math.floor(video.currentTime * timing.rate + 1e-3);
  }

  function follow(shown) {
    if (shown !== current) return;
    draw();
    shown.video.requestVideoFrameCallback(() => follow(shown));
  }

  function setPaused(now) {
    paused = now;
    byId("pause").textContent = paused ? "Play" : "Pause";
    // A phone that saves power refuses to play until the user taps.
    const refused = (error) => error.name === "NotAllowedError" && setPaused(true);
    paused ? current?.video.pause() : current?.video.play().catch(refused);
  }

  function seek(frame) {
    if (!current) return;
    const { video, timing } = current;
    setPaused(true);
    video.currentTime = (((frame + timing.frames) % timing.frames) + 0.5) / timing.rate;
  }

  return {
    seek,
    step: (frames) => seek(Number(byId("scrub").value) + frames),
    toggle: () => setPaused(!paused),

    // Gives the first clip's video when it is ready, and loads the others after it.
    fetch(names) {
      want(names);
      return loads.get(names[0]).ready;
    },

    play(mosaic, canvases) {
      const { video, tiles, timing } = mosaic;
      current = { ...mosaic, canvases };
      Object.assign(whole, { width: video.videoWidth, height: video.videoHeight });
      tiles.forEach(({ width, height }, index) => Object.assign(canvases[index], { width, height }));
      byId("scrub").max = timing.frames - 1;
      byId("videos").replaceChildren(video);
      video.playbackRate = speed;
      if (video.currentTime) video.currentTime = 0;
      setPaused(false);
      follow(current);
    },

    stop() {
      current?.video.pause();
      current = null;
    },

    // With no direction, it goes round.
    changeSpeed(direction) {
      const at = SPEEDS.indexOf(speed);
      speed = SPEEDS[direction ? at + direction : (at + 1) % SPEEDS.length] ?? speed;
      byId("speed").textContent = `${speed}×`;
      if (current) current.video.playbackRate = speed;
    },
  };
})();
