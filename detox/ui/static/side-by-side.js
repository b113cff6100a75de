// A form that runs prompts through several methods: see side_by_side_form.py. Gradio gives `element`.

const form = element.querySelector("form");
const [status, cards] = [element.querySelector("[role=status]"), element.querySelector(".dx-cards")];
let stopper = null;

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  stopper?.abort();
  const { signal } = (stopper = new AbortController());
  const typed = new FormData(form);
  const seed = typed.get("seed").trim() || Math.floor(Math.random() * 1e6);
  const body = { prompts: typed.getAll("prompt"), rows: typed.getAll("row"), model: typed.get("model"), seed, done: 0 };
  const footnote = `Seed ${seed}. One sample each: an illustration, not a measurement.`;
  showProblem(form, null);
  form.elements.stop.disabled = false;
  try {
    await streamUntilDone("side-by-side", () => body, (message) => {
      status.textContent = message.kind === "lost" ? LOST : queueNote(message) || "Writing…";
      if (message.kind === "cards" && !body.done) cards.innerHTML = message.markup;
      if (message.kind === "card") cards.children[body.done++].outerHTML = message.markup;
    }, signal);
  } catch (error) {
    showProblem(form, error)?.focus();
  }
  if (signal !== stopper.signal) return;
  form.elements.stop.disabled = true;
  status.textContent = body.done ? footnote : "";
  for (const note of cards.querySelectorAll("[data-pending]")) {
    note.textContent = "Not written: stopped.";
    note.removeAttribute("data-pending");
  }
});
form.elements.stop.addEventListener("click", () => stopper.abort());
