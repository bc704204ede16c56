// Builds the page from the data of export.py, and redraws a section when one of its sliders moves.

const { sliders, layout, pool } = JSON.parse(document.getElementById("lesson").textContent);
const main = document.querySelector("main");

function readValue(index) {
  const value = pool[index];
  if (value === null || typeof value !== "object") return value;
  if (Array.isArray(value)) return value.map(readValue);
  if (value.array) return value.array;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, readValue(item)]));
}

function renderSection(section) {
  const state = section.sliders.reduce(
    (offset, name) => offset * sliders[name].values.length + sliders[name].index,
    0,
  );
  section.element.innerHTML = readValue(section.states[state])
    .map((block) => (typeof block === "string" ? block : renderChart(block, main.clientWidth)))
    .join("");
}

function renderSlider(name) {
  const { label, values } = sliders[name];
  return `<label>${escapeText(label)}: <output></output>
    <input type="range" name="${name}" max="${values.length - 1}"></label>`;
}

// A slider may appear in several rows, and all of its copies move together.
function setSlider(name, index) {
  sliders[name].index = index;
  for (const input of document.getElementsByName(name)) {
    input.value = index;
    input.ariaValueText = input.previousElementSibling.value = sliders[name].values[index];
  }
}

for (const item of layout) {
  item.element = main.appendChild(document.createElement(item.controls ? "div" : "section"));
  if (item.controls) {
    item.element.className = "controls";
    item.element.innerHTML = item.controls.map(renderSlider).join("");
  }
}
const sections = layout.filter((item) => item.states);
for (const [name, { index }] of Object.entries(sliders)) setSlider(name, index);
sections.forEach(renderSection);

main.addEventListener("input", ({ target }) => {
  setSlider(target.name, target.valueAsNumber);
  sections.filter((section) => section.sliders.includes(target.name)).forEach(renderSection);
});

// Charts are drawn at the width of the page, so that their text keeps its size on a phone.
let renderedWidth;
new ResizeObserver(() => {
  if (main.clientWidth === renderedWidth) return;
  renderedWidth = main.clientWidth;
  sections.filter(({ element }) => element.querySelector("figure")).forEach(renderSection);
}).observe(document.querySelector("nav"));
