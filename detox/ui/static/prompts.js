// The Your prompts tab: see prompts/tab.py. Gradio gives `element`.

const form = element.querySelector("form");
const fields = form.elements;
const [status, results, question] = [".dx-status", ".dx-results", ".dx-confirm"].map((part) => element.querySelector(part));
// What a reload must keep. The file and its results are on the server, under the token.
const state = { token: null, isRunning: false, form: null, ...tabMemory.get("batch") };
let [stopper, finished] = [null, false];

const remember = (changes) => tabMemory.set("batch", Object.assign(state, changes));
const typed = () => ({ ...Object.fromEntries(new FormData(form)), chat: fields.chat.checked });

function reporting(action) {
  return async (...values) => {
    showProblem(form, null);
    try {
      await action(...values);
    } catch (error) {
      const field = showProblem(form, error);
      field?.closest("details")?.setAttribute("open", "");
      field?.focus();
    }
  };
}

function draw(view, note = "") {
  if ("file" in view) {
    element.querySelector(".dx-file-note").innerHTML = view.file;
    const names = view.column ? view.columns : ["", ...view.columns];
    fields.column.replaceChildren(...names.map((name) => new Option(name || "Choose one", name, false, name === view.column)));
    fields.column.closest("label").hidden = names.length < 2;
  }
  if ("status" in view) [status.lastElementChild.innerHTML, status.hidden, finished] = [view.status, false, view.finished];
  if ("results" in view) drawResults(view.results);
  const stopped = "Stopped. With the same settings, Start goes on from here.";
  status.firstElementChild.textContent = note || (finished ? "Done." : state.isRunning ? "Working…" : stopped);
  [fields.start.disabled, fields.stop.disabled] = [state.isRunning, !state.isRunning];
}

// New results must not undo what the reader has set on the old.
function drawResults(markup) {
  const [blurs, price] = [results.querySelector(".dx-blurs")?.checked, results.querySelector(".dx-price input")?.value];
  results.innerHTML = markup;
  if (blurs === false) results.querySelector(".dx-blurs")?.click();
  const box = results.querySelector(".dx-price input");
  if (box && price) Object.assign(box, { value: price }).dispatchEvent(new Event("input", { bubbles: true }));
}

async function run() {
  const { signal } = (stopper = new AbortController());
  remember({ isRunning: true });
  draw({});
  try {
    const listener = (message) => draw(message, message.kind === "lost" ? LOST : queueNote(message));
    await streamUntilDone("batch/run", () => ({ token: state.token }), listener, signal);
  } finally {
    remember({ isRunning: false });
    draw({});
  }
  if (signal.aborted) draw(await ask("batch/view", { token: state.token }));
}

const start = reporting(async (discard) => {
  const view = await ask("batch/start", { token: state.token, form: typed(), discard });
  question.hidden = !view.question;
  question.firstElementChild.textContent = view.question ?? "";
  if (view.question) return;
  remember({ form: typed() });
  draw(view);
  await run();
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  start(false);
});
fields.discard.addEventListener("click", () => start(true));
fields.keep.addEventListener("click", () => (question.hidden = true));
fields.stop.addEventListener("click", () => stopper.abort());
fields.model.addEventListener("change", () => (fields.chat.checked = fields.model.selectedOptions[0].text.endsWith("(chat)")));
fields.column.addEventListener("change", reporting(async () => draw(await ask("batch/view", { token: state.token, column: fields.column.value }))));

form.querySelector("[type=file]").addEventListener("change", reporting(async ({ target: input }) => {
  const [file] = input.files;
  if (!file) return;
  // The server words the refusal of a file that is too large, and needs only its size for that.
  const base64 = file.size > Number(input.dataset.mostBytes) ? "" : await new Promise((resolve) => {
    const reader = new FileReader();
    reader.onloadend = () => resolve(reader.result?.split(",")[1] ?? "");
    reader.readAsDataURL(file);
  });
  const upload = { token: state.token, name: file.name, size: file.size, base64 };
  input.value = ""; // So that the same file can be chosen again once it is put right.
  const view = await ask("batch/open", upload);
  remember({ token: view.token });
  draw(view);
  if (view.problem) throw new Problem(view);
}));

results.addEventListener("click", reporting(async ({ target }) => {
  const [{ format }, price] = [target.dataset, results.querySelector(".dx-price input")?.value];
  if (format) downloadEncoded(await ask("batch/file", { token: state.token, format, price }));
}));

for (const [name, value] of Object.entries(state.form ?? {})) fields[name][name === "chat" ? "checked" : "value"] = value;
if (state.token) {
  reporting(async () => {
    const wasRunning = state.isRunning;
    state.isRunning = false;
    const view = await ask("batch/view", { token: state.token }).catch((error) => {
      if (error instanceof Problem) remember({ token: null });
      throw error;
    });
    draw(view);
    if (wasRunning && !view.finished) await run();
  })();
}
