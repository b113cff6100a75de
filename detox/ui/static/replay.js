// Starts an exported file.
document.body.classList.toggle("dark", matchMedia("(prefers-color-scheme: dark)").matches);
const main = document.querySelector("main");
new Player(main.querySelector(".dx-stage")).load(JSON.parse(main.dataset.feed), "Recorded run");
