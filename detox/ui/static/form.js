// The prompt and the settings. Values go to the server as typed, and Settings judges them.

class Form {
  constructor(form, choices) {
    this.form = form;
    this.fields = form.elements;
    this.problem = form.querySelector(".dx-problem");
    this.fields.fold.addEventListener("click", () => this.unfold(this.fields.fold.ariaExpanded !== "true"));
    this.fields.prompt.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      form.requestSubmit();
    });
    this.menus = new Menus(this, choices);
  }

  get prompt() {
    return this.fields.prompt.value;
  }

  get settings() {
    const typed = Object.fromEntries(SETTING_NAMES.map((name) => [name, this.fields[name].value.trim()]));
    // What is hidden does not apply, and must not be the cause of a refusal.
    for (const name of this.menus.hidden) delete typed[name];
    return { ...typed, seed: typed.seed || null };
  }

  set busy(busy) {
    if (!busy && document.activeElement === this.fields.stop) this.fields.generate.focus();
    this.fields.stop.disabled = !busy;
  }

  fill(values) {
    for (const name of ["prompt", "model", ...SETTING_NAMES]) {
      if (name in values && !this.form.querySelector(`[name=${name}][value="${CSS.escape(values[name])}"]:disabled`)) {
        const field = this.fields[name];
        field.value = [values[name] ?? ""].flat().join(", ");
        if (field.selectedIndex === -1) field.selectedIndex = 0;
      }
    }
    this.menus.refresh();
  }

  unfold(open) {
    this.fields.fold.ariaExpanded = open;
    this.form.querySelector(".dx-settings").hidden = !open;
  }

  // A message starts with the name of the field at fault, if there is one.
  complain(message = "") {
    this.problem.textContent = message;
    for (const field of this.fields) field.ariaInvalid = null;
    const field = this.form.querySelector(`:is(input, textarea, select)[name="${message.match(/^\w*/)[0]}"]`);
    if (!field || field.closest("label[hidden]")) return;
    if (field.closest(".dx-settings")) this.unfold(true);
    field.ariaInvalid = true;
    field.focus();
  }
}
