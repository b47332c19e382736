"use strict";
// The page arrives fully drawn. This script selects, zooms and replays; it writes no markup.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const { seconds, changes, planned, icons } = JSON.parse(byId("replay").textContent);
const stages = all(".stage");
const traces = new Map(all("[data-trace]").map((trace) => [trace.dataset.trace, trace]));
let stage = stages.at(-1);
let selected = null;

// Selection

const ownerOf = (id) => id?.replace(/\[\d+\]$/, "");
const cardOf = (id) => all(".card", stage).find((card) => card.dataset.id === ownerOf(id));

function select(id) {
  selected = traces.has(id) ? id : null;
  const owner = ownerOf(selected);
  byId("hint").hidden = selected !== null;
  traces.forEach((trace, name) => (trace.hidden = name !== selected));
  for (const card of all(".card")) card.classList.toggle("selected", card.dataset.id === owner);
  for (const row of all(".row")) row.classList.toggle("selected", row.dataset.id === selected);
  for (const edge of all(".edge[data-from]")) {
    const touches = edge.dataset.from === owner || edge.dataset.to === owner;
    if (edge.classList.toggle("selected", touches)) edge.parentNode.querySelector(".card").before(edge);
  }
  reveal(cardOf(selected), byId("plan"));
  reveal(document.querySelector(".row.selected"), document.querySelector(".timeline"));
}

// Scrolls one pane, and leaves the page where it is.
function reveal(element, pane) {
  if (!element) return;
  const [inner, outer] = [element.getBoundingClientRect(), pane.getBoundingClientRect()];
  const beyond = (low, high) => Math.min(0, inner[low] - outer[low] - 24) || Math.max(0, inner[high] - outer[high] + 24);
  pane.scrollBy(element.matches(".card") ? beyond("left", "right") : 0, beyond("top", "bottom"));
}

function neighbour(key) {
  const ids = [...traces.keys()];
  if (selected === null) return ids[0];
  if (key === "ArrowUp" || key === "ArrowDown") return ids[ids.indexOf(selected) + (key === "ArrowUp" ? -1 : 1)];
  const [here, there] = key === "ArrowLeft" ? ["to", "from"] : ["from", "to"];
  const edges = all(".edge.selected", stage).filter((edge) => edge.dataset[here] === ownerOf(selected));
  return (edges.find((edge) => edge.matches(".critical")) ?? edges[0])?.dataset[there];
}

for (const element of all("[data-id]")) {
  element.setAttribute("tabindex", "0");
  element.setAttribute("role", "button");
}
document.addEventListener("click", (event) => {
  const target = event.target.closest("[data-id]");
  if (target) select(target.dataset.id);
});
document.addEventListener("keydown", (event) => {
  if (event.target.matches("input") || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape") select(null);
  else if (event.key.startsWith("Arrow")) select(neighbour(event.key) ?? selected);
  else if (["Enter", " "].includes(event.key) && event.target.dataset.id) select(event.target.dataset.id);
  else return;
  event.preventDefault();
});

// Zoom

const natural = (svg) => svg.viewBox.baseVal.width;
const fitting = () => Math.min(1, byId("plan").clientWidth / Math.max(...all(".stage svg").map(natural)));
let scale = 1;

function zoom(wanted) {
  scale = Math.min(2, Math.max(0.02, wanted));
  for (const svg of all(".stage svg")) svg.style.width = `${Math.floor(natural(svg) * scale)}px`;
}

byId("smaller").onclick = () => zoom(scale / 1.25);
byId("larger").onclick = () => zoom(scale * 1.25);
byId("fit").onclick = () => zoom(Math.min(fitting(), (0.7 * innerHeight) / stage.firstChild.viewBox.baseVal.height));

// Replay

const slider = byId("time");
const axis = document.querySelector(".axis");
const timed = all("[data-at]");
const [veil, cursor] = ["veil", "cursor"].map((name) => {
  const rect = document.createElementNS("http://www.w3.org/2000/svg", "rect");
  rect.classList.add(name);
  rect.setAttribute("y", axis?.dataset.top ?? 0);
  rect.setAttribute("height", axis ? axis.dataset.bottom - axis.dataset.top : 0);
  axis?.parentNode.append(rect);
  return rect;
});
const tabs = stages.map((one, index) => {
  const tab = Object.assign(document.createElement("button"), { textContent: one.dataset.name });
  // A revision is shown at its last moment, when the observation that ended it is in.
  const next = stages[index + 1];
  tab.onclick = () => (play(false), seek(next ? next.dataset.since - 0.001 : Infinity, one));
  if (stages.length > 1) byId("stages").append(tab);
  return tab;
});

function seek(time, wanted = stages.findLast((one) => time >= seconds || one.dataset.since <= time)) {
  const now = Math.max(0, Math.min(time, seconds));
  const ended = time >= seconds;
  slider.value = seconds ? (1000 * now) / seconds : 1000;
  byId("clock").value = `${now.toFixed(seconds < 10 ? 2 : 1)} s`;
  stage = wanted;
  stages.forEach((one, index) => {
    one.classList.toggle("current", one === stage);
    tabs[index].setAttribute("aria-pressed", one === stage);
  });

  const states = new Map(changes.filter(([at]) => ended || at <= now).map(([, id, ...state]) => [id, state]));
  const unwritten = new Set(planned.filter(([at]) => !ended && at > now).map(([, id]) => id));
  for (const card of all('.card:not([data-status="template"])', stage)) {
    const [status, note] = states.get(card.dataset.id) ?? ["pending", ""];
    card.dataset.status = status;
    card.classList.toggle("future", unwritten.has(card.dataset.id));
    card.querySelector(".icon path").setAttribute("d", icons[status]);
    card.querySelector(".note").textContent = note;
  }
  for (const element of timed) element.classList.toggle("future", !ended && element.dataset.at > now);
  if (!axis) return;
  const passed = seconds ? (axis.dataset.width * now) / seconds : 0;
  for (const [rect, width] of [[veil, axis.dataset.width - passed + 104], [cursor, 1.5]]) {
    rect.setAttribute("x", Number(axis.dataset.left) + passed);
    rect.setAttribute("width", ended ? 0 : width);
  }
}

let frame = null;

function play(on) {
  cancelAnimationFrame(frame);
  byId("play").setAttribute("aria-pressed", on);
  byId("play").textContent = on ? "Pause" : "Replay";
  if (!on) return;
  const length = 1000 * Math.min(20, Math.max(4, seconds)); // long enough to follow, short enough to sit through
  const began = performance.now() - (length * (slider.value % 1000)) / 1000;
  (function advance() {
    const share = (performance.now() - began) / length;
    seek(share * seconds);
    if (share < 1) frame = requestAnimationFrame(advance);
    else play(false);
  })();
}

byId("play").onclick = () => play(byId("play").getAttribute("aria-pressed") === "false");
slider.oninput = () => (play(false), seek(seconds * (slider.value / 1000)));
byId("player").hidden = !seconds;

byId("theme").onclick = () => {
  const root = document.documentElement.style;
  const dark = root.colorScheme ? root.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.colorScheme = dark ? "light" : "dark";
};

seek(Infinity);
zoom(Math.max(0.6, fitting()));
