// The page arrives fully drawn. The scripts, joined into one, choose what shows. None of them writes markup.
// This one holds what is on show: a board (the run or a sub-plan), a position in the run, and a subtask.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const make = (name, properties) => Object.assign(document.createElement(name), properties);
const ownerOf = (id) => id?.replace(/\[\d+\]$/, "");
const boardOf = (element) => boards.get(element.closest("[data-board]").dataset.board);
const run = JSON.parse(byId("replay").textContent);
const lastPosition = run.times.length - 1;

const boards = new Map();
for (const [key, parts] of Map.groupBy(all(".board"), (part) => part.dataset.board)) {
  const find = (selector) => parts.flatMap((part) => all(selector, part));
  const { offset, seconds, statuses, written } = run.boards[key];
  boards.set(key, {
    parts,
    offset,
    seconds,
    statuses: new Map(statuses),
    written: new Map(written),
    stages: find(".stage"),
    listings: find(".listing"),
    rows: find(".row"),
    axis: find(".axis")[0],
    traces: new Map(find("[data-trace]").map((trace) => [trace.dataset.trace, trace])),
  });
}

let board = boards.get("top");
let position = lastPosition;
let selected = null;

const stageIndex = () => board.stages.findIndex((stage) => !stage.dataset.ends || position < stage.dataset.ends);
const stage = () => board.stages[stageIndex()];
const cards = () => all(".card", stage());
const lines = () => all(".source", board.listings[stageIndex()]);
const idsOf = ({ dataset }) => [dataset.id, ...JSON.parse(dataset.nested ?? "[]")]; // a line may hold several calls
const withId = (elements, id) => elements.find((element) => idsOf(element).includes(id));

// The status and the note that a subtask had at the position on show.
function stateOf(id, on = board) {
  const [, status, note] = on.statuses.get(id)?.findLast(([since]) => since <= position) ?? [0, "pending", ""];
  return { status, note };
}

function openBoard(wanted) {
  board = wanted;
  for (const each of boards.values()) each.parts.forEach((part) => (part.hidden = each !== board));
  listStages();
  zoomToRead();
}

function draw() {
  drawPosition();
  drawMatches();
  drawSelection();
}

// Scrolls one pane, and leaves the page where it is.
function reveal(element, pane, sideways = false) {
  if (!element) return;
  const [inner, outer] = [element.getBoundingClientRect(), pane.getBoundingClientRect()];
  const beyond = (low, high) => Math.min(0, inner[low] - outer[low] - 24) || Math.max(0, inner[high] - outer[high] + 24);
  pane.scrollBy(sideways ? beyond("left", "right") : 0, beyond("top", "bottom"));
}

byId("theme").onclick = () => {
  const root = document.documentElement.style;
  const dark = root.colorScheme ? root.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.colorScheme = dark ? "light" : "dark";
};

// A long goal or reason is cut to two lines, so that the plan stays in view.
function offerMore() {
  const isCut = all("header :is(.goal, .reason)").some((text) => text.scrollHeight > text.clientHeight + 1);
  byId("more").hidden = !isCut && byId("more").ariaExpanded === "false";
}

byId("more").onclick = () => {
  const isOpen = document.querySelector("header").classList.toggle("open");
  Object.assign(byId("more"), { ariaExpanded: isOpen, textContent: isOpen ? "Show less" : "Read all" });
};
addEventListener("resize", offerMore);
addEventListener("DOMContentLoaded", () => {
  offerMore();
  openBoard(board);
  seek(lastPosition);
  revealCard(cards().find((card) => ["waiting", "failed"].includes(card.dataset.status)) ?? cards()[0]);
});
