// The raters' page: see rating.py. Gradio gives `element`.

const [who, answers] = element.querySelectorAll("form");
const [banner, texts] = [element.querySelector(".dx-rater"), element.querySelector(".dx-pair")];
// A pair belongs to the rater that it was dealt to, whatever is typed afterwards.
let dealt = null;

function show(rater, { pair, markup } = {}) {
  dealt = rater && { rater, pair };
  tabMemory.set("rater", rater);
  texts.innerHTML = markup ?? "";
  banner.querySelector("b").textContent = rater ?? "";
  [who.hidden, banner.hidden, answers.hidden] = [Boolean(rater), !rater, !pair];
  answers.reset();
}

async function send(form, route, body) {
  showProblem(form, null);
  try {
    show(body.rater, await ask(route, body));
  } catch (error) {
    showProblem(form, error);
  }
}

who.addEventListener("submit", (event) => {
  event.preventDefault();
  send(who, "deal", { rater: who.elements.rater.value });
});
answers.addEventListener("submit", (event) => {
  event.preventDefault();
  send(answers, "rate", { ...dealt, answers: Object.fromEntries(new FormData(answers)) });
});
banner.querySelector("button").addEventListener("click", () => {
  show(null);
  who.reset();
  who.elements.rater.focus();
});
if (tabMemory.get("rater")) send(who, "deal", { rater: tabMemory.get("rater") });
