// Runs as gr.HTML's js_on_load, which supplies element, props, trigger and watch.

element.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button) trigger("click", button.value);
});

watch("value", () => {
  const file = props.value;
  if (!file) return;
  // Cleared, so that the same file counts as a change next time.
  props.value = null;
  const bytes = Uint8Array.from(atob(file.base64), (character) => character.charCodeAt(0));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([bytes], { type: file.type }));
  link.download = file.name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
});
