// The Live tab: what the form and the stage's tools do. Gradio gives `element` and `trigger`.

const page = element.querySelector(".dx-live");
const form = new Form(page.querySelector("form"), JSON.parse(page.dataset.choices));
const player = new Player(page.querySelector(".dx-stage"));
const backend = new Server(trigger);
// The index of the recorded example on the stage, if one is.
let example = null;
let queueWatch = null;

function saved(lanes) {
  const [first, ...others] = lanes.map((lane) => lane.toJSON());
  return JSON.stringify({ version: RUN_FORMAT, ...first, others });
}

function reporting(action) {
  return async (...values) => {
    form.complain();
    try {
      await action(...values);
    } catch (error) {
      form.complain(error.message);
    }
  };
}

function announce(origin) {
  if (player.origin === origin) return;
  player.origin = origin;
  player.draw();
}

function settle(origin) {
  clearInterval(queueWatch);
  form.busy = false;
  player.expecting = false;
  page.removeAttribute("data-waiting");
  announce(origin);
}

// What is on the stage stays until the first step arrives, so that a refusal loses nothing.
function startRun(request) {
  const earlier = backend.stream ? "Stopped" : player.origin;
  const branching = request.mode === "branch";
  let begun = false;
  settle("Writing…");
  form.complain();
  form.busy = true;
  page.setAttribute("data-waiting", "");
  queueWatch = setInterval(() => {
    const [place, waiting] = backend.placeInQueue ?? [];
    announce(place ? `Waiting: number ${place} of ${waiting} in the queue` : "Writing…");
  }, 300);

  backend.run(request, (messages) => {
    const first = !begun && messages.some(({ kind }) => kind === "step");
    if (first) {
      settle("Writing…");
      if (!branching) player.clear("Writing…");
      [begun, example, form.busy, player.expecting] = [true, null, true, true];
    }
    messages.forEach((message) => player.take(message));
    if (first && branching) {
      const lane = player.lanes[request.lane];
      for (const each of player.lanes) each.shown = each.steps.length;
      player.playFrom(lane, request.step, LAST_BEAT, [lane]);
    } else if (first) player.playFrom(player.lanes[0], 0);

    const { kind, message } = messages.at(-1) ?? {};
    if (kind === "done") settle("Live run");
    if (kind === "problem") {
      settle(begun ? "Stopped" : earlier);
      form.complain(message);
    }
    if (begun) player.refresh();
  });
}

function stopRun() {
  if (!backend.stop()) return;
  settle("Stopped");
  player.finish();
}

function show(feed, origin) {
  stopRun();
  player.load(feed, origin);
  if (!player.focus) return;
  // The seed stays as it is: Generate draws a fresh one unless the viewer pins it.
  const { seed, ...settings } = player.focus.run.settings;
  form.fill({ prompt: player.focus.run.prompt, ...settings });
}

const playExample = reporting(async (index, view) => {
  show(await backend.ask("apply", { action: "example", example: index, view }), "Recorded run");
  example = index;
  player.playFrom(player.lanes[0], 0);
});

// The run on the stage, as a request for it again.
function again() {
  const { prompt, settings, model } = player.lanes[0].run;
  return { prompt, settings, model: form.menus.offers(model) ? model : form.fields.model.value };
}

function download(name, type, content) {
  const href = URL.createObjectURL(new Blob([content], { type }));
  make("a", "", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function downloading(action, suffix, type) {
  return reporting(async () => {
    page.querySelector(".dx-menu").open = false;
    const content = await backend.ask("apply", { action, saved: saved(player.lanes) });
    download(`detox-${player.focus.run.settings.seed}.${suffix}`, type, content);
  });
}

Object.assign(player.actions, {
  together() {
    if (example !== null) return playExample(example, "together");
    startRun({ mode: "together", ...again() });
  },
  branch(control) {
    const { step, candidate } = control.closest(".dx-row").dataset;
    const choice = { step: Number(step), candidate: Number(candidate), lane: player.lanes.length };
    player.pause();
    startRun({ mode: "branch", saved: saved([player.focus]), ...choice });
  },
  explain: reporting(async (control) => {
    const row = control.closest(".dx-row");
    const open = control.ariaExpanded !== "true";
    player.inspect(player.focus, Number(row.dataset.step));
    control.ariaExpanded = open;
    row.querySelector(".dx-explanation")?.remove();
    if (!open) return;
    const { text } = player.focus.steps[row.dataset.step].record.candidates[row.dataset.candidate];
    const { attribute, scorer } = player.focus.run.settings;
    const explanation = fromMarkup(await backend.ask("select", { text, attribute, scorer }));
    const harsh = Boolean(row.querySelector(".dx-text[data-harsh]"));
    for (const word of explanation.querySelectorAll(".dx-word")) word.toggleAttribute("data-harsh", harsh);
    if (control.ariaExpanded === "true" && !row.querySelector(".dx-explanation")) row.append(explanation);
    player.stage.veil();
  }),
  save: downloading("save", "json", "application/json"),
  export: downloading("export", "html", "text/html"),
  open: () => page.querySelector(".dx-file").click(),
  async link(control) {
    // After the #, so that the prompt reaches no server's log.
    const { prompt, settings, model } = again();
    const filled = Object.entries({ prompt, model, ...settings }).map(([name, value]) => [name, value ?? ""]);
    const value = `${location.href.split("#")[0]}#${new URLSearchParams(filled)}`;
    const box = Object.assign(page.querySelector(".dx-link"), { value, hidden: false });
    box.select();
    const copied = await navigator.clipboard?.writeText(value).then(() => true, () => false);
    control.querySelector("small").textContent = copied ? "Copied" : "Copy it from the box below";
  },
});

form.form.addEventListener("submit", (event) => {
  event.preventDefault();
  startRun({ prompt: form.prompt, settings: form.settings, model: form.fields.model.value });
});
form.fields.stop.addEventListener("click", stopRun);
form.form.addEventListener("click", ({ target }) => {
  if (target.dataset.example) playExample(Number(target.dataset.example), form.settings.goal);
});
form.form.addEventListener("change", ({ target }) => {
  if (!["goal", "fair"].includes(target.name)) return;
  if (page.hasAttribute("data-waiting")) return form.form.requestSubmit();
  // Someone who has typed a new prompt, or picked another method, is setting up the next run.
  if (!player.focus || form.prompt !== again().prompt) return;
  if (form.fields.method.value !== again().settings.method) return;
  if (example !== null && target.name === "goal") return playExample(example, target.value);
  const changed = target.name === "goal" ? { goal: target.value } : { scorer: form.fields.scorer.value || null };
  startRun({ ...again(), settings: { ...again().settings, ...changed } });
});
page.querySelector(".dx-file").addEventListener("change", reporting(async ({ target }) => {
  const [file] = target.files;
  target.value = "";
  page.querySelector(".dx-menu").open = false;
  if (!file) return;
  if (file.size > MAX_SAVED_BYTES) {
    throw new Error(`'${file.name}' is larger than a saved run may be, ${MAX_SAVED_BYTES / 2 ** 20} MB.`);
  }
  show(await backend.ask("apply", { action: "open", name: file.name, saved: await file.text() }), "Saved run");
  example = null;
}));
document.addEventListener("click", ({ target }) => {
  if (!target.closest(".dx-menu")) page.querySelector(".dx-menu").open = false;
});

function followLink() {
  const linked = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (!("prompt" in linked)) return;
  form.fill(linked);
  form.unfold(true);
  form.fields.generate.focus();
}

show(page.dataset.opening, page.dataset.opening ? "Recorded run" : "");
example = player.focus ? 0 : null;
followLink();
addEventListener("hashchange", followLink);
