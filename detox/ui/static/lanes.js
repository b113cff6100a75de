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

  add({ step, measure, chunks, panel }) {
    const elements = Object.entries(chunks).map(([index, markup]) => [index, fromMarkup(markup)]);
    this.steps.push({ record: step, measure, chunks: Object.fromEntries(elements), panel });
  }

  // The candidate of each of the first `count` steps that leads to `last`, by default the best.
  path(count, last = null) {
    const path = [];
    for (let step = count - 1, index = last; step >= 0; step--) {
      const { candidates, chosen } = this.steps[step].record;
      path.unshift((index ??= chosen));
      index = candidates[index]?.parent;
    }
    return path;
  }

  get finished() {
    return Boolean(this.steps.at(-1)?.record.ending);
  }

  score(step, candidate) {
    return this.steps[step].record.candidates[candidate].scores[this.run.settings.attribute];
  }

  // Whether both chose from the same candidates after the same text.
  sharesStep(other, step) {
    if (step >= other.steps.length) return false;
    const offer = ({ steps }) => JSON.stringify([steps[step - 1]?.record.text, steps[step].record.candidates[0].text]);
    const drawnAlike = ({ run: { settings } }) => settings.search === "algorithm-1" && settings.method === "plain";
    const sameKind = JSON.stringify(this.run.settings) === JSON.stringify(other.run.settings);
    return offer(this) === offer(other) && (sameKind || (drawnAlike(this) && drawnAlike(other)));
  }

  toJSON() {
    const steps = this.steps.map(({ record }) => record);
    return { ...this.run, steps, measures: this.steps.map(({ measure }) => measure) };
  }
}
