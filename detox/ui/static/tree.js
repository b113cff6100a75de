// A beam, drawn in the timeline's columns as a tree: each candidate hangs from the one it continues.

const TREE_ACROSS = 0.75;

// For each step, how far down each candidate lies. Siblings stay together, so no branches cross.
function treeLayout(records) {
  const layout = [];
  for (const { candidates } of records) {
    const height = (index) => layout.at(-1)?.[candidates[index].parent] ?? 0;
    const order = [...candidates.keys()].sort((a, b) => height(a) - height(b));
    const down = [];
    order.forEach((index, place) => (down[index] = (place + 0.5) / order.length));
    layout.push(down);
  }
  return layout;
}

function drawTree({ columns, paths }, lane, scored) {
  const records = lane.steps.slice(0, scored).map(({ record }) => record);
  const layout = treeLayout(records);
  const best = lane.path(lane.shown);
  const last = records[lane.shown - 1]?.candidates ?? [];
  const alive = last.flatMap(({ fate }, index) => (fate === "kept" ? [lane.path(lane.shown, index)] : []));
  const branches = { pruned: "", open: "", alive: "", best: "" };
  records.forEach(({ candidates }, step) => {
    const dots = columns[step].querySelectorAll(".dx-dot");
    candidates.forEach(({ parent, fate }, index) => {
      const lives = alive.some((path) => path[step]?.[1] === index);
      const state = step >= lane.shown ? "open" : best[step]?.[1] === index ? "best" : lives ? "alive" : "pruned";
      const [x, y] = [step + TREE_ACROSS, layout[step][index]];
      const [fromX, fromY] = [Math.max(0, x - 1), layout[step - 1]?.[parent] ?? 0.5];
      const middle = (fromX + x) / 2;
      branches[state] += `M${fromX},${fromY}C${middle},${fromY} ${middle},${y} ${x},${y}`;
      dots[index].style.setProperty("--across", TREE_ACROSS);
      dots[index].style.setProperty("--down", y);
      dots[index].toggleAttribute("data-kept", state === "best");
      dots[index].toggleAttribute("data-survivor", state !== "open" && fate === "kept");
      dots[index].toggleAttribute("data-pruned", state === "pruned");
    });
  });
  paths.replaceChildren(
    ...Object.entries(branches).map(([branch, outline]) => {
      const path = document.createElementNS(paths.namespaceURI, "path");
      path.setAttribute("d", outline);
      Object.assign(path.dataset, { branch, type: lane.type });
      return path;
    }),
  );
}
