// Runs as gr.HTML's js_on_load, which supplies element.

// Vega measures its container only when the window resizes, and a hidden tab measures 0.
const card = element.closest(".dx-curves-card");
new ResizeObserver(() => {
  const chart = card.querySelector(".vega-embed svg");
  if (chart && Math.abs(chart.getAttribute("width") - chart.parentElement.clientWidth) > 1) {
    window.dispatchEvent(new Event("resize"));
  }
}).observe(card);
