// Shows a chart's values on hover and from the keyboard. Without it, browsers show each spot's title instead.
"use strict";
const tip = document.getElementById("tip");
const texts = new Map();
let active = null;

function hide() {
  active?.classList.remove("active");
  active = null;
  tip.hidden = true;
}

function fill(spot) {
  const [first, ...lines] = texts.get(spot).split("\n");
  const heading = document.createElement("b");
  heading.textContent = first;
  const legend = [...spot.closest("section").querySelectorAll("[data-strategy]")];
  const table = document.createElement("table");
  for (const cells of lines.map((line) => line.split("\t"))) {
    const row = table.insertRow();
    for (const cell of cells) row.insertCell().textContent = cell;
    const entry = legend.find((item) => item.dataset.strategy === cells[0]);
    if (entry) row.cells[0].prepend(entry.firstChild.cloneNode(true));
  }
  tip.replaceChildren(heading, table);
}

// Beside the pointer, or else under the spot; on the other side where the window ends.
function place(pointer) {
  const box = active.getBoundingClientRect();
  const [x, y] = pointer ? [pointer.clientX, pointer.clientY] : [box.x + box.width / 2, box.bottom];
  const fit = (at, size, room) => Math.max(8, at + 16 + size < room ? at + 16 : at - 16 - size);
  tip.style.left = `${fit(x, tip.offsetWidth, document.documentElement.clientWidth)}px`;
  tip.style.top = `${fit(y, tip.offsetHeight, innerHeight)}px`;
}

function show(spot, pointer) {
  if (spot !== active) {
    hide();
    if (!spot) return;
    active = spot;
    spot.classList.add("active");
    fill(spot);
    tip.hidden = false;
  }
  if (active) place(pointer);
}

for (const chart of document.querySelectorAll(".chart")) {
  const spots = [...chart.querySelectorAll(".spot")];
  for (const spot of spots) {
    texts.set(spot, spot.firstChild.textContent);
    spot.firstChild.remove();
  }
  const point = (event) => show(event.target.closest(".spot"), event);
  chart.addEventListener("pointermove", point);
  chart.addEventListener("pointerdown", point);
  chart.addEventListener("pointerleave", (event) => event.pointerType === "touch" || hide());
  chart.addEventListener("blur", hide);
  chart.addEventListener("focus", () => chart.matches(":focus-visible") && show(spots[0]));
  chart.addEventListener("keydown", (event) => {
    const at = spots.indexOf(active);
    const next = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: spots.length - 1 }[event.key];
    if (event.key === "Escape") hide();
    if (next === undefined) return;
    event.preventDefault();
    show(spots[Math.min(Math.max(next, 0), spots.length - 1)]);
  });
}
addEventListener("scroll", () => (active && document.activeElement.contains(active) ? place() : hide()));
