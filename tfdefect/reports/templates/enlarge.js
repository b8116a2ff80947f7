"use strict";
// A click or Enter shows a figure at the size of the window, with any hidden pictures that it holds.
const dialog = document.getElementById("enlarged");
const figures = [...document.querySelectorAll("figure:has(img)")];
let shown = 0;

function enlarge(index) {
  shown = (index + figures.length) % figures.length;
  const images = [...figures[shown].querySelectorAll("img")];
  dialog.querySelector("div").replaceChildren(...images.map(({ src, alt }) => Object.assign(new Image(), { src, alt })));
  dialog.querySelector("p").textContent = figures[shown].querySelector("figcaption")?.innerText.replaceAll("\n", " · ");
  if (!dialog.open) dialog.showModal();
}

figures.forEach((figure, index) => {
  figure.tabIndex = 0;
  figure.addEventListener("click", () => enlarge(index));
  figure.addEventListener("keyup", (event) => event.key === "Enter" && !dialog.open && enlarge(index));
});
dialog.addEventListener("click", () => dialog.close());
dialog.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step) enlarge(shown + step);
  if (event.key === "Enter") event.preventDefault();
});
