// Brings a viewer back to the tab that they were on, after a reload.

const tabNamed = (name) => [...document.querySelectorAll("#dx-tabs [role=tab]")].find((tab) => tab.textContent.trim() === name);
document.addEventListener("click", ({ target }) => {
  const name = target.closest("#dx-tabs > .tab-wrapper button")?.textContent.trim();
  if (name) tabMemory.set("tab", name);
});

const lastTab = location.hash ? null : tabMemory.get("tab");
if (lastTab && lastTab !== "Live") {
  let tries = 0;
  const timer = setInterval(() => {
    const tab = tabNamed(lastTab);
    if (tab?.ariaSelected === "true" || ++tries > 30) clearInterval(timer);
    else tab?.click();
  }, 100);
}
