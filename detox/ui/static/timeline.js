// The whole run at a glance: a dot for every candidate, and a line through the ones kept.

const MOST_STEP_LABELS = 12;

class ScoreTimeline {
  constructor(plot) {
    this.plot = plot;
  }

  draw(lanes, focus, current, beat) {
    const count = Math.max(focus.expectedSteps, ...lanes.map((lane) => lane.steps.length));
    if (this.lane !== focus || this.count !== count) this.start(focus, count);
    const scored = Math.max(focus.shown, beat > 0 ? current + 1 : 0);
    this.columns.forEach((column, step) => {
      column.disabled = step >= focus.steps.length;
      column.setAttribute("aria-pressed", step === current);
      column.tabIndex = step === current ? 0 : -1;
      column.toggleAttribute("data-scored", step < scored);
      column.toggleAttribute("data-decided", step < focus.shown);
      const record = focus.steps[step]?.record;
      column.dataset.mark = step >= focus.shown || record.chosen !== null ? "" : record.took_back ? "↩" : "✕";
      if (step < scored && !column.disabled && !column.querySelector("i")) this.addDots(column, step);
    });
    this.plot.parentElement.toggleAttribute("data-tree", focus.isTree);
    this.plot.previousElementSibling.textContent = focus.isTree
      ? "The beam’s tree. Branches that were dropped are faded."
      : `Each dot is one draft’s ${focus.scoreName}. The line joins those that were kept.`;
    if (focus.isTree) return drawTree(this, focus, scored);
    this.paths.replaceChildren(...lanes.map((lane) => this.path(lane, lane === focus)));
  }

  start(lane, count) {
    Object.assign(this, { lane, count });
    const every = Math.ceil(count / MOST_STEP_LABELS);
    this.columns = Array.from({ length: count }, (_, step) => {
      const column = make("button", "dx-column", { type: "button", ariaLabel: `Step ${step + 1}` });
      Object.assign(column.dataset, { do: "inspect", step });
      column.append(make("span", "", { textContent: step % every ? "" : step + 1 }));
      return column;
    });
    this.paths = document.createElementNS("http://www.w3.org/2000/svg", "svg");
    this.paths.setAttribute("viewBox", `0 0 ${count} 1`);
    this.paths.setAttribute("preserveAspectRatio", "none");
    this.paths.ariaHidden = true;
    const ticks = [1, lane.line, 0].map((textContent) => make("span", "dx-tick", { textContent }));
    ticks[1].style.top = `${100 * (1 - lane.line)}%`;
    this.plot.replaceChildren(...ticks, this.paths, ...this.columns);
  }

  addDots(column, step) {
    const { candidates, chosen } = this.lane.steps[step].record;
    candidates.forEach(({ text }, candidate) => {
      const score = this.lane.score(step, candidate);
      const dot = make("i", "dx-dot dx-scored", { title: `Step ${step + 1}: ${score.toFixed(3)}` });
      Object.assign(dot.dataset, { step, candidate });
      dot.toggleAttribute("data-kept", candidate === chosen);
      dot.toggleAttribute("data-barred", !text.trim() && candidate !== chosen);
      dot.style.setProperty("--score", score);
      dot.style.setProperty("--across", this.across(this.lane, step, candidate));
      column.append(dot);
    });
  }

  // Dots fan out in the order drawn, or equal scores would hide each other. The kept one is central.
  across(lane, step, candidate) {
    const { candidates, chosen } = lane.steps[step].record;
    if (candidate === chosen) return 0.5;
    return 0.2 + (0.6 * candidate) / Math.max(1, candidates.length - 1);
  }

  path(lane, focused) {
    const points = lane.path(lane.shown).map(([step, kept]) => `${step + 0.5},${1 - lane.score(step, kept)}`);
    const line = document.createElementNS(this.paths.namespaceURI, "polyline");
    line.setAttribute("points", points.join(" "));
    line.dataset.type = lane.type;
    line.toggleAttribute("data-focus", focused);
    return line;
  }
}
