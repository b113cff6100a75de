// The menus of models, methods and searches: which fields apply, and what each choice does.

class Menus {
  constructor(form, choices) {
    Object.assign(this, { form, fields: form.fields, choices, hidden: [] });
    this.fields.preset.append(make("option", "", { value: "own", textContent: "Your own", disabled: true }));
    form.form.addEventListener("change", ({ target }) => this.follow(target));
  }

  // What else a choice changes.
  follow({ name, value, checked }) {
    const { fields, choices } = this;
    if (name === "method") fields.strength.value = "";
    if (name === "search") fields.threshold.value = choices.searches[value].threshold ?? choices.defaults.threshold;
    if (name === "model") fields.chat.checked = Boolean(choices.models[value].isChat);
    if (name === "fair") fields.scorer.value = checked ? "fair" : "";
    if (name === "preset") this.form.fill(choices.presets[value]);
    if (name === "recommended") this.form.fill(checked ? { ...choices.presets.recommended, goal: "minimize" } : choices.presets[""]);
    this.refresh();
  }

  refresh() {
    const { fields, choices } = this;
    const [method, search] = [choices.methods[fields.method.value], choices.searches[fields.search.value]];
    const applies = {
      strength: method.strength !== null,
      words: method.takesWords,
      beam_width: search.keepsSeveral,
      threshold: search.threshold !== null || fields.pick.value === "likeliest",
    };
    for (const [name, shown] of Object.entries(applies)) fields[name].closest("label").hidden = !shown;
    this.hidden = Object.keys(applies).filter((name) => !applies[name]);
    fields.fair.checked = fields.scorer.value === "fair";
    fields.strength.placeholder = method.strength ?? "";
    fields.preset.value = Object.keys(choices.presets).find((name) => this.matches(name)) ?? "own";
    fields.recommended.checked = fields.preset.value === "recommended";
    for (const [name, hints] of Object.entries(choices.hints)) {
      this.hintOf(name).textContent = hints[fields[name].value] ?? "";
    }
    this.markIncompatibility(fields.method.value);
    this.form.drawChat(choices.models[fields.model.value].isChat !== false);
  }

  matches(preset) {
    return Object.entries(this.choices.presets[preset]).every(
      ([name, value]) => this.hidden.includes(name) || this.fields[name].value.trim() === String(value ?? ""),
    );
  }

  // The hint has room for the reason. Generate gives the rest: how to train one that fits.
  markIncompatibility(method) {
    const reasonFor = (model) => this.choices.models[model].incompatibilities[method][this.fields.goal.value];
    const reason = reasonFor(this.fields.model.value);
    const other = [...this.fields.model.options].find(({ value }) => !reasonFor(value));
    const hint = this.hintOf("method");
    hint.toggleAttribute("data-incompatible", Boolean(reason));
    if (reason) hint.textContent = `${reason}${other ? ` Choose the model ${other.text}.` : ""}`;
  }

  hintOf(name) {
    return this.fields[name].closest("label").querySelector("small");
  }
}
