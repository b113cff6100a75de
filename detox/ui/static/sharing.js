// The Share menu: links, saved runs and exports.

class Sharing {
  constructor(page, session) {
    Object.assign(this, { session, menu: page.querySelector(".dx-menu"), box: page.querySelector(".dx-link") });
    const picker = page.querySelector(".dx-file");
    const linkNote = page.querySelector("[data-do=link] small");
    const usualNote = linkNote.textContent;
    Object.assign(session.player.actions, {
      save: () => this.download("save", "json", "application/json"),
      export: () => this.download("export", "html", "text/html"),
      open: () => picker.click(),
      link: async () => (linkNote.textContent = (await this.copyLink()) ? "Copied" : "Copy it from the box below"),
    });
    picker.addEventListener("change", () => this.open(picker));
    this.menu.addEventListener("toggle", () => {
      if (this.menu.open) return;
      Object.assign(this.box, { hidden: true, value: "" });
      linkNote.textContent = usualNote;
    });
    document.addEventListener("click", ({ target }) => {
      if (!target.closest(".dx-menu")) this.menu.open = false;
    });
    addEventListener("hashchange", () => this.followLink());
  }

  async download(route, suffix, type) {
    const { lanes, focus } = this.session.player;
    this.menu.open = false;
    try {
      download(`detox-${focus.run.settings.seed}.${suffix}`, type, await ask(route, { saved: savedRuns(lanes) }));
    } catch (error) {
      this.session.report(error);
    }
  }

  async open(picker) {
    const [file] = picker.files;
    this.menu.open = false;
    if (!file) return;
    const saved = file.size > MAX_SAVED_BYTES ? null : await file.text();
    picker.value = "";
    const limit = `'${file.name}' is larger than a saved run may be, ${MAX_SAVED_BYTES / 2 ** 20} MB.`;
    if (saved === null) return this.session.report(new Error(limit));
    await this.session.show("open", { name: file.name, saved }, { origin: "Saved run", example: null });
  }

  async copyLink() {
    const { form, player } = this.session;
    const picked = player.focus.steps.map(({ record }) => record).filter((step) => step.chosen_by === "viewer");
    const choices = picked.map((step) => `${step.index}:${step.chosen}`).join(",");
    const values = Object.entries({ ...form.valuesOf(player.focus.run), choices });
    const pairs = values.map(([name, value]) => [name, name === "turns" ? JSON.stringify(value) : (value ?? "")]);
    // After the #, so that the prompt reaches no log. Without the query, which can be an access token.
    const value = `${location.origin}${location.pathname}#${new URLSearchParams(pairs)}`;
    Object.assign(this.box, { value, hidden: false }).select();
    return navigator.clipboard?.writeText(value).then(() => true, () => false);
  }

  // A link only fills the form: a visit must not spend anyone's GPU time.
  followLink() {
    const { form } = this.session;
    const linked = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    if (!("prompt" in linked)) return;
    let turns = [];
    try {
      turns = [...JSON.parse(linked.turns ?? "[]")];
    } catch {} // A link that was cut short still gives its prompt.
    const scorer = linked.scorer === form.choices.ownScorer ? "" : (linked.scorer ?? "");
    const refused = form.fill({ ...form.choices.defaults, seed: "", ...linked, scorer, chat: linked.chat === "true", turns });
    // Or a reload would undo whatever the viewer does next.
    history.replaceState(null, "", location.pathname + location.search);
    form.unfold(true);
    this.session.report(refused.length ? new Error(refused.join(" ")) : null);
    form.fields.generate.focus();
  }
}
