// The Live tab: what each control asks of the session. Gradio gives `element`.

const page = element.querySelector(".dx-live");
const form = new Form(page.querySelector(".dx-form"), JSON.parse(page.dataset.choices));
const player = new Player(page.querySelector(".dx-stage"));
const session = new Session(form, player);
const sharing = new Sharing(page, session);
const nextMessage = page.querySelector(".dx-next");

function playExample(example, view, fillsForm) {
  return session.show("example", { example, view }, { origin: "Recorded run", example }, { fillsForm, plays: true });
}

Object.assign(player.actions, {
  together() {
    const matches = session.differences.every((name) => name === "goal");
    if (matches && session.stage.example !== null) playExample(session.stage.example, "together", false);
    else session.start("together", matches);
  },
  branch(control) {
    const { step, candidate } = control.closest(".dx-row").dataset;
    session.branch(Number(step), Number(candidate));
  },
  async explain(control) {
    const row = control.closest(".dx-row");
    const open = control.ariaExpanded !== "true";
    player.inspect(player.focus, Number(row.dataset.step));
    control.ariaExpanded = open;
    row.querySelector(".dx-explanation")?.remove();
    if (!open) return;
    const { text } = player.focus.steps[row.dataset.step].record.candidates[row.dataset.candidate];
    try {
      const explanation = fromMarkup(await ask("explain", { text, settings: player.focus.run.settings }));
      const harsh = Boolean(row.querySelector(".dx-text[data-harsh]"));
      for (const word of explanation.querySelectorAll(".dx-word")) word.toggleAttribute("data-harsh", harsh);
      if (control.ariaExpanded === "true" && !row.querySelector(".dx-explanation")) row.append(explanation);
      player.stage.applyBlur();
    } catch (error) {
      session.report(error);
    }
  },
});

form.form.addEventListener("submit", (event) => {
  event.preventDefault();
  session.start("alone");
});
form.fields.stop.addEventListener("click", () => session.stop());
form.form.addEventListener("click", ({ target, detail }) => {
  const example = target.closest("[data-example]")?.dataset.example;
  if (example) playExample(Number(example), form.fields.goal.value, true);
  // After a click the keys belong to the stage: Space must not press Generate again.
  const handsOver = example || ["generate", "stop", "goal", "fair", "recommended"].includes(target.name);
  if (handsOver && detail) player.root.focus({ preventScroll: true });
});
form.form.addEventListener("input", () => session.refresh());
form.form.addEventListener("change", ({ target }) => {
  session.refresh();
  const switches = { goal: ["goal"], fair: ["scorer"], recommended: ["goal", ...Object.keys(form.choices.presets[""])] };
  if (!(target.name in switches)) return;
  const pending = [...session.jobs].find((job) => job.stage && !job.hasBegun);
  if (pending) return session.start(pending.request.mode);
  // A switch runs the form at once, unless more has changed: then the viewer is setting up a run.
  if (!session.differences.every((name) => switches[target.name].includes(name))) return;
  const { example, isTogether } = session.stage;
  if (target.name === "goal" && isTogether) {
    const lane = player.lanes.find(({ type }) => type === target.value);
    return lane && player.inspect(lane, player.step);
  }
  if (!session.differences.length) return;
  if (target.name === "goal" && example !== null) return playExample(example, target.value, true);
  session.start(isTogether ? "together" : "alone", true);
});

// A reply can be answered once it is whole, and while the form is still that of its chat.
player.onDraw = () => {
  const { focus } = player;
  const isWhole = focus?.run.messages && focus.outcome && focus.shown === focus.steps.length;
  nextMessage.hidden = !isWhole || player.root.hasAttribute("data-stale");
};
nextMessage.addEventListener("submit", (event) => {
  event.preventDefault();
  const [box, { run, text, ending }] = [nextMessage.querySelector("input"), player.focus];
  if (!box.value.trim()) return;
  const answered = [{ role: "user", content: run.prompt }, { role: "assistant", content: ending.fallback ?? text }];
  form.fill({ prompt: box.value, turns: [...form.turns, ...answered] });
  box.value = "";
  session.start("alone");
});

const opening = JSON.parse(page.dataset.opening);
if (opening) session.load(opening, { origin: "Recorded run", example: 0 }, true);
session.restore().then(() => sharing.followLink());
