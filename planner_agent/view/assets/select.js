// Selecting a subtask, by pointer or keyboard, and showing its trace.

const aside = document.querySelector("aside");
const isNarrow = () => matchMedia("(max-width: 900px)").matches;
const selectedCard = () => withId(cards(), ownerOf(selected));
const revealCard = (card) => reveal(card, byId("plan"), true);

function select(id, on = board) {
  if (on !== board) openBoard(on);
  selected = board.traces.has(id) ? id : null;
  draw();
  revealCard(selectedCard());
  reveal(withId(lines(), ownerOf(selected)), byId("lines"));
  const row = withId(board.rows, selected);
  reveal(row, row?.closest(".timeline"));
  if (selected === null) return;
  aside.scrollTop = 0;
  board.traces.get(selected).querySelector("h3").focus({ preventScroll: true });
}

// On a phone the trace lies over the lower half of the page.
function keepAboveTrace(element) {
  if (!element || !isNarrow() || selected === null) return;
  const [box, room] = [element.getBoundingClientRect(), aside.getBoundingClientRect().top];
  if (box.top < 0 || box.bottom > room) scrollBy(0, box.top - Math.max(0, (room - box.height) / 2));
}

function closeTrace() {
  const card = selectedCard();
  select(null);
  card?.focus({ preventScroll: true });
}

function drawSelection() {
  const owner = ownerOf(selected);
  document.body.classList.toggle("tracing", selected !== null);
  board.traces.forEach((trace, id) => (trace.hidden = id !== selected));
  mark(cards(), owner);
  mark(lines(), owner);
  mark(board.rows, selected);
  const firstCard = cards()[0];
  for (const edge of all(".edge[data-from]", stage())) {
    const touches = edge.dataset.from === owner || edge.dataset.to === owner;
    if (edge.classList.toggle("selected", touches)) firstCard.before(edge); // above the other edges
  }
  listDependants();
}

// Of all the cards, lines or rows, Tab stops at one.
function mark(elements, id) {
  const stop = withId(elements, id) ?? elements.find((element) => !element.matches(".unmatched"));
  for (const element of elements) {
    element.classList.toggle("selected", idsOf(element).includes(id));
    element.setAttribute("tabindex", element === stop ? 0 : -1);
  }
}

// The critical edge comes first.
function neighbours(here, there) {
  const edges = all(".edge.selected", stage()).filter((edge) => edge.dataset[here] === ownerOf(selected));
  const byName = (a, b) => a.dataset[there].localeCompare(b.dataset[there], "en", { numeric: true });
  edges.sort((a, b) => b.matches(".critical") - a.matches(".critical") || byName(a, b));
  return edges.map((edge) => edge.dataset[there]);
}

// They differ from one revision to the next, so they are read from the DAG on show.
function listDependants() {
  all(".dependants").forEach((element) => element.remove());
  const ids = selected === ownerOf(selected) ? neighbours("from", "to") : [];
  if (!ids.length) return;
  const links = make("dd", { className: "dependants" });
  for (const id of ids) {
    const link = make("code", { className: "link", role: "button", tabIndex: 0 });
    link.textContent = id === "[answer]" ? "answer" : id;
    link.dataset.id = id;
    links.append(link, " ");
  }
  const terms = board.traces.get(selected).querySelector(".version:not([hidden]) dl");
  terms.append(make("dt", { className: "dependants", textContent: "needed by" }), links);
}

function next(key) {
  if (selected !== null && key === "ArrowLeft") return neighbours("to", "from")[0];
  if (selected !== null && key === "ArrowRight") return neighbours("from", "to")[0];
  const ids = matchingIds();
  if (!ids.includes(selected)) return ids[0];
  return ids[ids.indexOf(selected) + (key === "ArrowUp" ? -1 : 1)];
}

function activate(target) {
  const subplan = target.closest("[data-open]")?.dataset.open ?? target.closest(".opener")?.parentNode.dataset.subplan;
  const item = target.closest("[data-id]");
  if (subplan) {
    select(null, boards.get(subplan));
    byId("drawing").scrollIntoView({ block: "nearest" });
    cards()[0]?.focus();
  } else if (item) {
    select(item.dataset.id, boardOf(item));
    keepAboveTrace(item.matches(".row, .source") ? item : selectedCard());
  }
}

for (const element of all("[data-id]")) {
  element.setAttribute("role", "button");
  element.setAttribute("tabindex", 0);
}
byId("close").onclick = closeTrace;
document.addEventListener("click", (event) => activate(event.target));
document.addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape") closeTrace();
  else if (event.key === "/") byId("search").focus();
  else if (event.key.startsWith("Arrow")) {
    select(next(event.key) ?? selected);
    keepAboveTrace(selectedCard());
  } else if (["Enter", " "].includes(event.key) && event.target.dataset.id) activate(event.target);
  else return;
  event.preventDefault();
});
