// The runs on the stage, as a feed delivers them (see feed.py). Markup comes escaped from the server.

function fromMarkup(markup) {
  const template = document.createElement("template");
  template.innerHTML = markup;
  return template.content.firstElementChild;
}

function messagesIn(feed) {
  return feed.split("\n").filter(Boolean).map((line) => JSON.parse(line));
}

class Lane {
  constructor({ run, type, title, card }) {
    Object.assign(this, { run, type, title, card: fromMarkup(card) });
    this.steps = [];
    // How many chunks have joined the text on the screen. The server may be far ahead.
    this.shown = 0;
  }

  add({ step, measure, chunk, panel }) {
    this.steps.push({ record: step, measure, chunk: fromMarkup(chunk), panel });
  }

  get finished() {
    return Boolean(this.steps.at(-1)?.record.ending);
  }

  score(step, candidate) {
    return this.steps[step].record.candidates[candidate].scores[this.run.settings.attribute];
  }

  // Lanes have one prompt and seed, so equal choices up to a step give equal candidates at it.
  sharesStep(other, step) {
    const before = other.steps.slice(0, step);
    const sameChoices = before.every(({ record }, at) => record.chosen === this.steps[at].record.chosen);
    return step < other.steps.length && sameChoices;
  }

  toJSON() {
    const steps = this.steps.map(({ record }) => record);
    return { ...this.run, steps, measures: this.steps.map(({ measure }) => measure) };
  }
}
