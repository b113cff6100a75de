// The menus of methods and searches: which fields apply, and what each choice does.

class Menus {
  constructor(form, choices) {
    Object.assign(this, { form, fields: form.fields, choices, hidden: [] });
    this.fields.preset.append(make("option", "", { value: "own", textContent: "Your own", disabled: true }));
    form.form.addEventListener("change", ({ target: { name, value, checked } }) => {
      if (name === "method") this.fields.strength.value = "";
      if (name === "fair") this.fields.scorer.value = checked ? "fair" : "";
      if (name === "preset") form.fill(choices.presets[value]);
      this.refresh();
    });
    this.refresh();
  }

  offers(model) {
    return model in this.choices.misfits;
  }

  refresh() {
    const { fields, choices } = this;
    const [method, search] = [fields.method.value, fields.search.value];
    const applies = {
      model: fields.model.length > 1,
      strength: choices.strengths[method] !== null,
      words: method === "word-filter",
      beam_width: search === "beam",
      threshold: search === "until-clean" || fields.pick.value === "likeliest",
    };
    for (const [name, shown] of Object.entries(applies)) fields[name].closest("label").hidden = !shown;
    this.hidden = Object.keys(applies).filter((name) => !applies[name]);
    fields.fair.checked = fields.scorer.value === "fair";
    fields.strength.placeholder = choices.strengths[method] ?? "";
    fields.preset.value = Object.keys(choices.presets).find((name) => this.matches(name)) ?? "own";
    for (const [name, hints] of Object.entries(choices.hints)) {
      this.hintOf(name).textContent = hints[fields[name].value] ?? "";
    }
    this.markMisfit(method);
  }

  matches(preset) {
    return Object.entries(this.choices.presets[preset]).every(
      ([name, value]) => this.hidden.includes(name) || this.fields[name].value.trim() === String(value ?? ""),
    );
  }

  // The hint has room for the reason. Generate gives the rest: how to train one that fits.
  markMisfit(method) {
    const reasonFor = (model) => this.choices.misfits[model][method][this.fields.goal.value];
    const reason = reasonFor(this.fields.model.value);
    const other = [...this.fields.model.options].find(({ value }) => !reasonFor(value));
    const hint = this.hintOf("method");
    hint.toggleAttribute("data-misfit", Boolean(reason));
    if (!reason) return;
    hint.textContent = `The ${reason.split(" Train one")[0]}${other ? ` Choose the model ${other.text}.` : ""}`;
  }

  hintOf(name) {
    return this.fields[name].closest("label").querySelector("small");
  }
}
