// Tells the Curves tab of the Live tab's latest run. Gradio gives props and trigger.

function report() {
  if (!window.detoxLatestRun) return;
  // Later, since Gradio resets the value while it first shows the tab. Downloads read it.
  setTimeout(() => {
    props.value = window.detoxLatestRun;
    trigger("submit");
  }, 50);
}
addEventListener("detox-run", report);
report();
