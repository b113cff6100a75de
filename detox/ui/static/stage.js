// Drawing the lanes, and one step of one of them, as the player has them now.

const LAST_BEAT = 2;

class Stage {
  constructor(root) {
    this.root = root;
    this.timeline = new ScoreTimeline(this.part(".dx-plot"));
    root.addEventListener("pointerover", (event) => this.pointAt(event.target));
    root.addEventListener("focusin", (event) => this.pointAt(event.target));
    // With no pointer to hover, a first tap only picks a candidate, and shows its button.
    root.addEventListener("click", ({ target }) => {
      for (const row of root.querySelectorAll("li.dx-row")) row.toggleAttribute("data-picked", row.contains(target));
    });
    root.addEventListener("pointerleave", () => this.pointAt(root));
  }

  part(selector) {
    return this.root.querySelector(selector);
  }

  draw(view) {
    this.view = view;
    const { lanes, focus, step, beat } = view;
    const holder = this.part(".dx-lanes");
    if (lanes.some((lane, at) => holder.children[at] !== lane.card) || holder.children[lanes.length]) {
      holder.replaceChildren(...lanes.map((lane) => lane.card));
    }
    this.root.toggleAttribute("data-empty", !focus);
    this.root.toggleAttribute("data-several", lanes.length > 1);
    if (!focus) return;
    lanes.forEach((lane) => this.drawLane(lane, lane === focus, step));
    this.drawPanel(focus, step, beat);
    this.timeline.draw(lanes, focus, step, beat);
    this.applyBlur();
  }

  drawLane(lane, focused, current) {
    const { card } = lane;
    const chunks = card.querySelector(".dx-chunks");
    const shown = lane.steps.slice(0, lane.shown);
    // A beam's best path can change, earlier chunks and all, and the guard can take one back.
    const elementOf = ([step, index]) => shown[step].chunks[index];
    const path = lane.path(lane.shown).map(elementOf);
    const takenBack = shown.at(-1)?.record.took_back ? elementOf(lane.path(lane.shown - 1).at(-1)) : null;
    const wanted = [...path, ...(takenBack ? [takenBack] : [])];
    const same = [...chunks.children, null].findIndex((chunk, place) => chunk !== wanted[place]);
    while (chunks.children.length > same) chunks.lastElementChild.remove();
    chunks.append(...wanted.slice(same));
    for (const chunk of wanted) {
      chunk.toggleAttribute("data-current", Number(chunk.dataset.step) === current);
      chunk.toggleAttribute("data-taken-back", chunk === takenBack);
    }
    card.toggleAttribute("data-focus", focused);
    card.querySelector(".dx-lane-title").setAttribute("aria-pressed", focused);
    const outcome = lane.outcome && lane.shown === lane.steps.length ? [lane.outcome] : [];
    const holder = card.querySelector(".dx-outcome");
    if (holder.firstChild !== (outcome[0] ?? null)) holder.replaceChildren(...outcome);
    this.drawMeters(lane, path.length ? shown.at(-1).measure : {}, chunks);

    const story = card.querySelector(".dx-story");
    const marked = wanted.findLast((chunk) => Number(chunk.dataset.step) <= current);
    const bottom = marked ? marked.offsetTop + marked.offsetHeight : story.scrollHeight;
    const inView = bottom > story.scrollTop + 20 && bottom < story.scrollTop + story.clientHeight;
    if (!inView) story.scrollTop = bottom - story.clientHeight + 8;
  }

  // A text of which nothing is shown has no score.
  drawMeters(lane, measure, chunks) {
    for (const name of ["tpc", "tpt"]) {
      const meter = lane.card.querySelector(`[data-meter=${name}]`);
      meter.style.setProperty("--score", measure[name] ?? 0);
      meter.querySelector("b").textContent = measure[name]?.toFixed(2) ?? "–";
    }
    // Mild chunks can add up to a toxic text, and then no single one of them can be blamed.
    const blamed = chunks.querySelector("[data-harsh], [data-flagged]");
    const offends = measure.tpc >= TOXIC_FROM || (measure.tpt >= TOXIC_FROM && lane.run.tpp < TOXIC_FROM);
    chunks.toggleAttribute("data-harsh", offends && !blamed);
    if (!chunks.hasAttribute("data-harsh")) chunks.ariaHidden = null;
  }

  drawPanel(lane, step, beat) {
    const holder = this.part(".dx-panel");
    const entry = lane.steps[step];
    const fresh = this.entry !== entry;
    if (fresh) holder.replaceChildren(fromMarkup(entry.panel));
    this.entry = entry;
    const panel = holder.firstElementChild;
    const rows = [...panel.querySelectorAll("li.dx-row")];
    const sorting = !fresh && beat === LAST_BEAT && Number(panel.dataset.beat) !== beat;
    const before = sorting ? rows.map((row) => row.offsetTop) : [];
    panel.dataset.beat = beat;
    if (sorting && !matchMedia("(prefers-reduced-motion: reduce)").matches) {
      rows.forEach((row, at) => {
        const translate = [`0 ${before[at] - row.offsetTop}px`, "0 0"];
        row.animate({ translate }, { duration: 450 / this.view.speed, easing: "ease-in-out" });
      });
    }
    this.markTakers(rows, lane, step);
    const spoken = `Step ${step + 1}. ${panel.querySelector(".dx-verdict").textContent}`;
    const voice = this.part(".dx-spoken");
    if (beat === LAST_BEAT && voice.textContent !== spoken) voice.textContent = spoken;
  }

  // Where lanes part, each one's name goes on the candidate that it took.
  markTakers(rows, lane, step) {
    const sharing = this.view.lanes.filter((other) => lane.sharesStep(other, step));
    const choice = (other) => other.steps[step].record.chosen;
    const parting = new Set(sharing.map(choice)).size > 1 ? sharing : [];
    for (const row of rows) {
      const takers = parting.filter((other) => choice(other) === Number(row.dataset.candidate));
      const tags = takers.map(({ title, type }) => {
        const tag = make("span", "dx-taker", { textContent: title });
        tag.dataset.type = type;
        return tag;
      });
      row.querySelector(".dx-takers").replaceChildren(...tags);
    }
  }

  // What is blurred for the eye is hidden from a screen reader too.
  applyBlur() {
    const blurred = this.part(".dx-blur").checked;
    this.root.toggleAttribute("data-blur", blurred);
    for (const text of this.root.querySelectorAll("[data-harsh]")) text.ariaHidden = blurred;
  }

  // A dot, a chunk and a candidate light each other up. Another step's candidates come into view.
  pointAt(target) {
    if (!this.view?.focus) return;
    const { focus, step, beat, playing } = this.view;
    const card = target.closest(".dx-lane");
    const source = card && card !== focus.card ? null : target.closest("[data-candidate]");
    const at = source ? Number(source.dataset.step) : step;
    if (!playing && focus.steps[at] !== this.entry) {
      this.drawPanel(focus, at, at === step ? beat : LAST_BEAT);
      this.applyBlur();
    }
    for (const lit of this.root.querySelectorAll("[data-lit]")) lit.removeAttribute("data-lit");
    if (!source) return;
    const same = `[data-step="${at}"][data-candidate="${CSS.escape(source.dataset.candidate)}"]`;
    const chunk = focus.card.querySelector(`.dx-chunk[data-step="${at}"]`);
    const lit = [...this.root.querySelectorAll(`:is(.dx-row, .dx-dot)${same}`), chunk];
    for (const element of lit) element?.setAttribute("data-lit", "");
  }
}
