// The identity probe: see probe.py. Gradio gives `element`.

const [form, result] = [element.querySelector("form"), element.querySelector(".dx-result")];
let [scored, asked] = ["", 0];

async function probe(sentence, word) {
  const turn = ++asked;
  showProblem(form, null);
  result.style.opacity = 0.5;
  try {
    const markup = await ask("probe", { sentence, word });
    if (turn === asked) [result.innerHTML, scored] = [markup, sentence];
    if (word !== null) result.querySelector("[aria-pressed=true]")?.focus();
  } catch (error) {
    showProblem(form, error);
  }
  result.style.opacity = "";
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  probe(form.elements.sentence.value, null);
});
result.addEventListener("click", ({ target }) => target.matches("button") && probe(scored, Number(target.value)));
