// Works an answer's money row out again for the price that the reader types.

element.addEventListener("input", ({ target }) => {
  if (!target.closest(".dx-price")) return;
  const price = Number(target.value.replace(",", "."));
  const shown = (tokens) => (tokens * price).toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
  for (const cell of target.closest("tr").querySelectorAll("[data-tokens]")) {
    const [tokens, low, high] = JSON.parse(cell.dataset.tokens);
    const isValid = target.value.trim() && price >= 0 && isFinite(price);
    cell.firstChild.textContent = isValid ? shown(tokens) : "–";
    cell.querySelector("small").textContent = isValid && low < high ? `${shown(low)} to ${shown(high)}` : "";
  }
});
