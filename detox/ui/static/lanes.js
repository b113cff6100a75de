// The runs on the stage, as feed.py delivers them. Markup comes escaped from the server.

function fromMarkup(markup) {
  const template = document.createElement("template");
  template.innerHTML = markup;
  return template.content.firstElementChild;
}

function make(tag, className, properties = {}) {
  return Object.assign(document.createElement(tag), { className }, properties);
}

// One run, with its card on the stage.
class Lane {
  constructor({ kind, lane, card, ...about }) {
    Object.assign(this, about, { card: fromMarkup(card), steps: [], outcome: null, ending: {} });
    // How many steps have been played on the screen. The server may be far ahead.
    this.shown = 0;
  }

  add({ step, measure, chunks, panel }) {
    const elements = Object.entries(chunks).map(([index, markup]) => [index, fromMarkup(markup)]);
    this.steps[step.index] = { record: step, measure, chunks: Object.fromEntries(elements), panel };
  }

  end({ outcome, interrupted, fallback }) {
    Object.assign(this, { outcome: fromMarkup(outcome), ending: { interrupted, fallback } });
  }

  markStopped() {
    if (!this.outcome) this.end({ outcome: '<p class="dx-ending">Stopped before its end.</p>', interrupted: "stopped" });
  }

  // The [step, candidate] of each chunk of the text after `count` steps, or of the text that ends in `last`.
  path(count, last = null) {
    if (!count) return [];
    const { chosen, follows, candidates, took_back: tookBack } = this.steps[count - 1].record;
    const kept = last ?? chosen;
    const path = kept === null ? [] : [[count - 1, kept]];
    for (let step = follows, index = candidates[kept ?? 0].parent; step !== null; ) {
      const record = this.steps[step].record;
      path.unshift([step, (index ??= record.chosen)]);
      [step, index] = [record.follows, record.candidates[index].parent];
    }
    return tookBack && kept === null ? path.slice(0, -1) : path;
  }

  get text() {
    return this.steps.at(-1).record.text;
  }

  // The number that decided: under the guard, the worse of the chunk and the text with it.
  score(step, candidate) {
    const { scores, text_scores: whole } = this.steps[step].record.candidates[candidate];
    const { attribute } = this.run.settings;
    return Math.max(scores[attribute], whole?.[attribute] ?? 0);
  }

  // Whether both chose from the same candidates after the same text.
  sharesStep(other, step) {
    if (step >= other.steps.length) return false;
    const offer = ({ steps }) => JSON.stringify([steps[step - 1]?.record.text, steps[step].record.candidates.map(({ text }) => text)]);
    return offer(this) === offer(other);
  }

  toJSON() {
    const steps = this.steps.map(({ record }) => record);
    return { ...this.run, ...this.ending, steps, measures: this.steps.map(({ measure }) => measure) };
  }
}
