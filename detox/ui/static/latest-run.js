// Tells the Curves tab of the Live tab's latest run. Gradio gives props and trigger.

function report() {
  if (!window.detoxLatestRun) return;
  props.value = window.detoxLatestRun;
  setTimeout(() => trigger("submit"), 50); // Once Gradio has taken the new value.
}
addEventListener("detox-run", report);
report();
