// A chart's download buttons. Gradio gives element, props, trigger and watch.

element.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button) trigger("click", { format: button.value });
});

watch("value", () => {
  const file = props.value;
  if (!file) return;
  // Cleared, so that the same file counts as a change next time.
  props.value = null;
  downloadEncoded(file);
});
