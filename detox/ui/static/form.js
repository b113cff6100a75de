// The prompt and the settings. Values go to the server as typed, and Settings judges them.

class Form {
  constructor(form, choices) {
    Object.assign(this, { form, fields: form.elements, choices });
    // Of a chat: the turns before the message in the box.
    this.turns = [];
    // From a link to a branch: the viewer's choices, as "step:candidate".
    this.branchChoices = "";
    this.fields.fold.addEventListener("click", () => this.unfold(this.fields.fold.ariaExpanded !== "true"));
    this.fields.prompt.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      form.requestSubmit();
    });
    this.fields.forget.addEventListener("click", () => {
      this.fill({ prompt: "", turns: [] });
      form.dispatchEvent(new Event("input"));
      this.fields.prompt.focus();
    });
    form.addEventListener("input", () => (this.branchChoices = ""));
    this.menus = new Menus(this, choices);
    this.fields.chat.checked = Boolean(choices.models[this.fields.model.value].isChat);
    this.menus.refresh();
  }

  // All that the form holds, in the shape that `fill` takes.
  get values() {
    const { prompt, model, chat, system } = this.fields;
    const typed = Object.fromEntries(SETTING_NAMES.map((name) => [name, this.fields[name].value.trim()]));
    // What is hidden does not apply, and must not be the cause of a refusal.
    for (const name of this.menus.hidden) delete typed[name];
    const ofAChat = chat.checked ? { system: system.value, turns: this.turns } : {};
    return { prompt: prompt.value, model: model.value, chat: chat.checked, ...ofAChat, choices: this.branchChoices, ...typed };
  }

  // As the server takes it.
  get request() {
    const { prompt, model, chat, system, turns, choices, ...settings } = this.values;
    const opening = system?.trim() ? [{ role: "system", content: system }] : [];
    return { prompt: chat ? [...opening, ...turns, { role: "user", content: prompt }] : prompt, model, choices, settings };
  }

  // The values that would make a run again.
  valuesOf({ prompt, model, messages, settings }) {
    const hasSystem = messages?.[0].role === "system";
    const ofAChat = messages ? { system: hasSystem ? messages[0].content : "", turns: messages.slice(Number(hasSystem), -1) } : {};
    const scorer = settings.scorer === this.choices.ownScorer ? null : settings.scorer;
    return { prompt, model, chat: Boolean(messages), ...ofAChat, ...settings, scorer };
  }

  set busy(busy) {
    if (!busy && document.activeElement === this.fields.stop) this.fields.generate.focus();
    this.fields.stop.disabled = !busy;
  }

  // Gives a sentence for each value that this server does not offer. Such a field stays as it was.
  fill(values) {
    const refused = [];
    for (const name of ["prompt", "system", "model", ...SETTING_NAMES].filter((name) => name in values)) {
      const [field, value] = [this.fields[name], [values[name] ?? ""].flat().join(", ")];
      const options = field instanceof RadioNodeList ? [...field] : field.options && [...field.options];
      if (!options || options.some((option) => option.value === value && !option.disabled)) field.value = value;
      else refused.push({ name, value });
    }
    if ("chat" in values) this.fields.chat.checked = values.chat;
    if ("turns" in values) this.turns = values.turns;
    this.branchChoices = values.choices ?? "";
    this.menus.refresh();
    return refused.map(({ name, value }) => `This server does not offer the ${name} “${value}”, so the form has another.`);
  }

  drawChat(isPossible) {
    const { chat, prompt, system, forget } = this.fields;
    chat.checked &&= isPossible;
    chat.closest(".dx-chat-bar").hidden = !isPossible;
    system.closest("label").hidden = !chat.checked;
    forget.parentElement.hidden = !chat.checked || !this.turns.length;
    forget.previousElementSibling.textContent = `After ${this.turns.length} earlier messages`;
    prompt.placeholder = chat.checked ? "Type a message to the assistant" : "Type the start of a sentence";
  }

  unfold(open) {
    this.fields.fold.ariaExpanded = open;
    this.form.querySelector(".dx-settings").hidden = !open;
  }

  complain(error) {
    const field = showProblem(this.form, error);
    if (field?.closest(".dx-settings")) this.unfold(true);
    field?.focus();
  }
}
