// The state of the Live tab, in one place. Its rule: every action uses the form as it stands, and
// the stage says when it no longer matches the form.

const STALE = "The form has changed since this run. Press Generate to run it as it stands.";

class Session {
  constructor(form, player) {
    Object.assign(this, { form, player });
    // What is on the stage: its name, the form's values that it answers, and what it leaves out.
    this.stage = { origin: "", values: null, example: null, isTogether: false, notes: [] };
    // Requests that are still being answered. A branch does not stop the run that it leaves.
    this.jobs = new Set();
    // Counts what has been asked of the stage, so that a slow answer cannot replace a later one.
    this.turn = 0;
    this.problem = "";
    addEventListener("pagehide", () => this.remember());
  }

  // The names of the form's values that differ from the stage's.
  get differences() {
    const [now, then] = [this.form.values, this.stage.values];
    if (!then || !this.player.focus) return ["everything"];
    const plain = (value) => (typeof value === "string" && value.trim() && !isNaN(value) ? Number(value) : value);
    const differs = (name) => JSON.stringify(plain(now[name])) !== JSON.stringify(plain(then[name]));
    // An empty seed asks for any, and side by side shows both goals.
    const isFree = (name) => (name === "seed" && !now.seed) || (name === "goal" && this.stage.isTogether);
    return Object.keys({ ...now, ...then }).filter((name) => differs(name) && !isFree(name));
  }

  // Run the form. With an empty seed, `sameSeed` keeps the stage's, so that the two runs compare.
  start(mode, sameSeed = false) {
    const values = this.form.values;
    values.seed ||= sameSeed ? this.stage.values.seed : String(Math.floor(Math.random() * 1e6));
    const request = { ...this.form.request, mode };
    request.settings.seed = values.seed;
    this.stop();
    this.send({ request, stage: { origin: "Live run", values, example: null, isTogether: mode === "together", notes: [] } });
  }

  branch(step, candidate) {
    const { player } = this;
    const taken = [...player.lanes.map((lane) => lane.number), ...[...this.jobs].flatMap((job) => job.lanes)];
    const lanes = [Math.max(...taken) + 1];
    player.pause();
    this.send({ request: { mode: "branch", saved: savedRuns([player.focus]), lanes, step, candidate }, lanes });
  }

  // What is on the stage stays until the first step arrives, so that a refusal loses nothing.
  async send({ request, stage = null, lanes = [], hasBegun = false }) {
    const job = { request, stage, lanes, hasBegun, note: "", stopper: new AbortController() };
    this.turn += 1;
    this.jobs.add(job);
    this.report(null);
    try {
      await streamUntilDone("run", () => this.bodyOf(job), (message) => this.receive(job, message), job.stopper.signal);
    } catch (error) {
      this.markStopped(job);
      this.report(error);
    }
    if (this.jobs.delete(job)) this.refresh();
  }

  // After a lost connection a run goes on from its records, or if they are too few, starts again.
  bodyOf(job) {
    const lanes = job.hasBegun ? job.lanes.map((number) => this.player.lane(number)) : [];
    if (lanes.length && lanes.every((lane) => lane?.steps.length)) return { mode: "resume", saved: savedRuns(lanes), lanes: job.lanes };
    job.hasBegun = false;
    return job.request;
  }

  receive(job, message) {
    const { player } = this;
    if (message.kind === "accepted") {
      Object.assign(job, { lanes: message.lanes, isLoading: message.isLoading });
      if (!job.hasBegun && job.stage) job.stage.notes = message.notes;
    }
    job.note = message.kind === "lost" ? LOST : queueNote(message);
    // A lane's card waits for its first step, since a lane with none cannot be drawn.
    if (message.kind === "lane") return void (job.card = message);
    const isFirst = message.kind === "step" && !job.hasBegun;
    if (isFirst && job.stage) {
      player.clear("");
      this.stage = job.stage;
    }
    if (message.kind === "step" && !player.lane(message.lane)) player.take(job.card);
    player.take(message);
    if (isFirst) this.begin(job, player.lane(message.lane));
    if (message.kind === "end") this.announce(player.lane(message.lane));
    this.refresh();
  }

  begin(job, lane) {
    Object.assign(job, { hasBegun: true, isLoading: false });
    this.player.expecting = true;
    if (job.stage) return this.player.playFrom(lane, 0);
    this.stage.example = null;
    this.stage.origin = "Live run";
    job.isPending = true; // A branch is played from its choice, once the steps before have come.
  }

  stop() {
    const hadBegun = [...this.jobs].some((job) => job.hasBegun);
    for (const job of this.jobs) {
      job.stopper.abort();
      this.markStopped(job);
    }
    this.jobs.clear();
    this.refresh();
    if (hadBegun) this.player.finish();
  }

  markStopped(job) {
    const cut = job.hasBegun ? job.lanes.map((number) => this.player.lane(number)).filter((lane) => lane && !lane.outcome) : [];
    for (const lane of cut) {
      lane.markStopped();
      this.announce(lane);
    }
    if (cut.length) this.stage.origin = "Stopped";
  }

  // Put recorded runs on the stage. Unless the form already asks for them, it is filled to match.
  async show(route, body, stage, { fillsForm = true, plays = false } = {}) {
    const turn = ++this.turn;
    this.report(null);
    try {
      const shown = await ask(route, body);
      if (turn === this.turn) this.load(shown, stage, fillsForm);
      if (turn === this.turn && plays) this.player.playFrom(this.player.lanes[0], 0);
    } catch (error) {
      if (turn === this.turn) this.report(error);
    }
  }

  load({ feed, notes }, stage, fillsForm) {
    const { form, player } = this;
    this.stop();
    player.load(feed, "");
    const { seed, ...wanted } = form.valuesOf(player.lanes[0].run);
    // An example stands for any model of its kind: the host's default stays chosen.
    const fits = (name) => Boolean(form.choices.models[name].isChat) === wanted.chat;
    if (stage.example !== null) wanted.model = [form.fields.model.value, ...Object.keys(form.choices.models)].find(fits) ?? form.fields.model.value;
    const refused = fillsForm ? form.fill({ ...wanted, seed: "" }) : [];
    const values = { ...form.values, seed: String(seed), ...(refused.length ? { model: wanted.model, goal: wanted.goal } : {}) };
    const isTogether = player.lanes.some((lane) => lane.type === "unsteered") && player.lanes.length > 1;
    this.stage = { values, isTogether, ...stage, notes: [...new Set([...(stage.notes ?? []), ...notes, ...refused])] };
    this.refresh();
  }

  report(error) {
    this.problem = error?.message ?? "";
    this.form.complain(error);
    this.refresh();
  }

  refresh() {
    const { form, player } = this;
    const jobs = [...this.jobs];
    for (const job of jobs.filter(({ isPending }) => isPending)) {
      const lane = player.lane(job.lanes[0]);
      if (lane.steps.length <= job.request.step) continue;
      job.isPending = false;
      player.playFrom(lane, job.request.step, LAST_BEAT, [lane]);
    }
    const working = jobs.some((job) => job.isLoading) ? "Loading the model, which can take a few minutes…" : "Writing…";
    player.origin = jobs.length ? (jobs.find((job) => job.note === LOST) ?? jobs[0]).note || working : this.stage.origin;
    player.expecting = form.busy = jobs.length > 0;
    const isReplacing = jobs.some((job) => job.stage && !job.hasBegun);
    const isStale = Boolean(player.focus) && !isReplacing && this.differences.length > 0;
    player.root.toggleAttribute("data-waiting", isReplacing);
    player.root.toggleAttribute("data-stale", isStale);
    player.root.toggleAttribute("data-lost", player.origin === LOST);
    // In the presenter view the form, and so its message, is out of sight.
    const notes = [...(isStale ? [STALE] : []), ...this.stage.notes, ...(player.presenting ? [this.problem] : [])];
    const notice = player.stage.part(".dx-notice");
    if (notice.textContent !== notes.join(" ").trim()) notice.textContent = notes.join(" ").trim();
    player.refresh();
  }

  // For the Curves tab, which marks the latest run.
  announce(lane) {
    const isFollowed = lane.type === "branch" || lane === this.player.lanes[0];
    if (!isFollowed) return;
    const { tpp, model, scorer, subject, settings } = lane.run;
    const tpc = lane.text ? lane.steps.at(-1).measure.tpc : null;
    window.detoxLatestRun = JSON.stringify({ tpp, tpc, model, scorer: subject === "toxicity" ? scorer : subject, title: lane.title, tokens: settings.new_tokens });
    dispatchEvent(new Event("detox-run"));
  }

  remember() {
    const { lanes, focus } = this.player;
    const place = (number) => (lanes.some((lane) => lane.number === number) ? lanes.findIndex((lane) => lane.number === number) : number);
    const jobs = [...this.jobs].map(({ request, stage, lanes: numbers, hasBegun }) => ({ request, stage, hasBegun, lanes: numbers.map(place) }));
    const saved = lanes.length ? savedRuns(lanes) : null;
    tabMemory.set("live", { values: this.form.values, stage: this.stage, saved, focus: lanes.indexOf(focus), jobs });
  }

  // After a reload. Gives whether there was anything to restore.
  async restore() {
    const kept = tabMemory.get("live");
    if (!kept) return false;
    this.form.fill(kept.values);
    if (kept.saved) await this.show("open", { saved: kept.saved }, kept.stage, { fillsForm: false });
    const focus = this.player.lanes[kept.focus];
    if (focus && !this.problem) this.player.inspect(focus, kept.jobs.length ? focus.steps.length : 0);
    if (this.problem) return true;
    for (const job of kept.jobs) this.send(job);
    if (kept.jobs.some((job) => job.hasBegun)) this.player.play();
    return true;
  }
}

function savedRuns(lanes) {
  const [first, ...others] = lanes.map((lane) => lane.toJSON());
  return JSON.stringify({ version: RUN_FORMAT, ...first, others });
}
