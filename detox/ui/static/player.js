// Pacing. A step unfolds in three beats, at the viewer's speed and whatever the server is doing.

const BEAT_MS = [450, 600, 950];
const KEYS = {
  " ": "toggle", k: "toggle",
  ArrowRight: "forward", PageDown: "forward", ArrowLeft: "back", PageUp: "back",
  "+": "faster", "=": "faster", "-": "slower", p: "present", b: "blur", s: "together",
};

class Player {
  constructor(root) {
    this.root = root;
    this.stage = new Stage(root);
    this.speedMenu = this.stage.part(".dx-speed");
    // What a control's `data-do`, or a key, does. The live page adds to these.
    this.actions = {
      toggle: () => (this.playing ? this.pause() : this.play()),
      forward: () => this.forward(),
      back: () => this.inspect(this.focus, Math.max(0, this.step - 1), true),
      faster: () => this.changeSpeed(1),
      slower: () => this.changeSpeed(-1),
      blur: () => this.stage.part(".dx-blur").click(),
      present: () => this.present(!this.presenting),
      focus: (control) => this.inspect(this.laneOf(control), this.step),
      inspect: (control) => this.inspect(this.laneOf(control), Number(control.dataset.step)),
    };
    root.addEventListener("click", (event) => {
      const control = event.target.closest("[data-do]");
      const needsNoRun = ["open", "together"].includes(control?.dataset.do);
      if (control && (this.focus || needsNoRun)) this.actions[control.dataset.do](control);
      // After a click, Space must mean pause, and not that button again.
      if (event.detail && control && !control.closest(".dx-menu")) root.focus({ preventScroll: true });
    });
    // So too after a click on the blur's box, or on the tab that shows this stage.
    document.addEventListener("pointerup", ({ target }) => {
      const isBlurBox = root.contains(target) && target.closest(".dx-check");
      if (isBlurBox || target.closest("[role=tab]")) setTimeout(() => root.focus({ preventScroll: true }), 100);
    });
    this.watchFrame();
    this.stage.part(".dx-blur").addEventListener("change", () => this.stage.applyBlur());
    this.speedMenu.addEventListener("change", () => this.draw());
    this.onDraw = () => {};
    document.addEventListener("keydown", (event) => this.press(event));
    this.clear("");
  }

  get speed() {
    return Number(this.speedMenu.value);
  }

  get presenting() {
    return document.body.classList.contains("dx-presenting");
  }

  clear(origin) {
    clearTimeout(this.timer);
    Object.assign(this, { origin, lanes: [], focus: null, step: 0, beat: 0, timer: null });
    Object.assign(this, { playing: false, expecting: false, until: Infinity, moving: null });
    this.draw();
  }

  // Show a whole feed at rest: all of its text, and the first step's candidates.
  load(feed, origin) {
    this.clear(origin);
    feed.forEach((message) => this.take(message));
    for (const lane of this.lanes) lane.shown = lane.steps.length;
    if (this.lanes.length) this.inspect(this.lanes[0], 0);
  }

  take(message) {
    if (message.kind === "lane") this.lanes.push(Object.assign(new Lane(message), { number: message.lane }));
    if (message.kind === "step") this.lane(message.lane).add(message);
    if (message.kind === "end") this.lane(message.lane).end(message);
  }

  lane(number) {
    return this.lanes.find((lane) => lane.number === number);
  }

  // More steps have come, or no more will.
  refresh() {
    if (!this.focus) return this.draw();
    this.catchUp();
    // Lanes that are not being played, or that outlast the one that is, show all that has come.
    const isOver = !this.playing && this.focus.outcome && this.focus.shown === this.focus.steps.length;
    for (const lane of this.lanes) if (isOver || this.moving?.includes(lane) === false) lane.shown = lane.steps.length;
    if (this.playing && !this.timer) this.tick();
    else this.draw();
  }

  // Play `lane` from `step`. Only the lanes in `moving` grow with it.
  playFrom(lane, step, beat = 0, moving = null) {
    Object.assign(this, { focus: lane, step, beat, moving, playing: true, until: Infinity });
    for (const each of moving ?? this.lanes) each.shown = Math.min(step, each.steps.length);
    this.catchUp();
    this.wait();
    // On a phone the candidates would otherwise play below the screen.
    if (matchMedia("(max-width: 900px)").matches) this.root.scrollIntoView({ block: "start" });
  }

  play() {
    const over = this.step + 1 >= this.focus.steps.length && this.beat === LAST_BEAT && !this.expecting;
    const atRest = this.focus.shown > this.step + 1;
    if (over || atRest) return this.playFrom(this.focus, over ? 0 : this.step);
    Object.assign(this, { playing: true, until: Infinity });
    this.tick();
  }

  pause() {
    clearTimeout(this.timer);
    Object.assign(this, { playing: false, timer: null });
    this.draw();
  }

  // Finish this step at once, or unfold the next and pause there.
  forward() {
    if (this.beat < LAST_BEAT) return this.inspect(this.focus, this.step);
    Object.assign(this, { playing: true, until: this.step + 1 });
    this.tick();
  }

  inspect(lane, step, rewind = false) {
    if (!lane.steps.length) return;
    Object.assign(this, { focus: lane, step: Math.min(step, lane.steps.length - 1), beat: LAST_BEAT });
    if (rewind) for (const each of this.moving ?? this.lanes) each.shown = 0;
    lane.shown = Math.max(lane.shown, this.step + 1);
    this.catchUp();
    this.pause();
  }

  // Put everything that has arrived on the screen.
  finish() {
    for (const lane of this.lanes) lane.shown = lane.steps.length;
    if (this.focus) this.inspect(this.focus, Infinity);
  }

  tick() {
    clearTimeout(this.timer);
    this.timer = null;
    if (this.beat < LAST_BEAT) this.beat += 1;
    else if (this.step + 1 < this.focus.steps.length) Object.assign(this, { step: this.step + 1, beat: 0 });
    else if (this.expecting && !this.focus.outcome) return this.draw();
    else {
      // A lane that ended early must not cut the others short.
      for (const lane of this.lanes) lane.shown = lane.steps.length;
      return this.pause();
    }
    this.catchUp();
    if (this.step >= this.until && this.beat === LAST_BEAT) return this.pause();
    this.wait();
  }

  wait() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.tick(), BEAT_MS[this.beat] / this.speed);
    this.draw();
  }

  catchUp() {
    const joined = this.step + (this.beat === LAST_BEAT ? 1 : 0);
    for (const lane of this.moving ?? this.lanes) {
      lane.shown = Math.max(lane.shown, Math.min(joined, lane.steps.length));
    }
  }

  draw() {
    const { lanes, focus, step, beat, playing, speed } = this;
    this.root.toggleAttribute("data-playing", playing);
    this.root.toggleAttribute("data-paused", !playing && Boolean(focus) && (focus.shown < focus.steps.length || !focus.outcome));
    this.root.style.setProperty("--speed", speed);
    this.stage.part("[data-do=toggle]").ariaLabel = playing ? "Pause" : "Play";
    const origin = this.stage.part(".dx-origin strong");
    if (origin.textContent !== this.origin) origin.textContent = this.origin;
    const about = focus && `${focus.run.model.split("/").at(-1)} · seed ${focus.run.settings.seed}`;
    this.stage.part(".dx-origin span").textContent = about ?? "";
    this.stage.draw({ lanes, focus, step, beat, playing, speed });
    this.onDraw();
  }

  laneOf(control) {
    return this.lanes.find((lane) => lane.card.contains(control)) ?? this.focus;
  }

  changeSpeed(by) {
    const { selectedIndex, length } = this.speedMenu;
    this.speedMenu.selectedIndex = Math.max(0, Math.min(length - 1, selectedIndex + by));
    this.draw();
  }

  present(on) {
    document.body.classList.toggle("dx-presenting", on);
    (on ? this.root : this.stage.part("[data-do=present]")).focus({ preventScroll: true });
  }

  // A Space's frame is as tall as the page, so "the screen" is only the part of it that is in view.
  watchFrame() {
    if (window.parent === window) return;
    const whole = document.body.appendChild(make("div", "dx-frame"));
    const threshold = Array.from({ length: 201 }, (_, at) => at / 200);
    new IntersectionObserver((entries) => {
      const { top, height } = entries.at(-1).intersectionRect;
      if (!height) return;
      const screenHeight = `${Math.floor(height)}px`;
      for (const [name, value] of [["--screen-top", `${top}px`], ["--screen-height", screenHeight]]) this.root.style.setProperty(name, value);
    }, { threshold }).observe(whole);
  }

  press(event) {
    if (event.key === "Escape" && this.presenting) return this.present(false);
    const action = KEYS[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    const typing = event.target.closest("input:not([type=checkbox]), textarea, select, [role=tab]");
    const pressing = event.key === " " && event.target.closest("button, summary, input, a");
    const paging = event.key.startsWith("Page") && !this.presenting;
    const modified = event.ctrlKey || event.metaKey || event.altKey;
    const inView = this.root.getClientRects().length > 0;
    if (!this.actions[action] || !this.focus || !inView || typing || pressing || paging || modified) return;
    event.preventDefault();
    this.actions[action]();
  }
}
