// Finding subtasks by their words and their status.

const [search, filter] = [byId("search"), byId("filter")];
const folded = (text) => text.normalize("NFC").toLowerCase();
const isSearching = () => Boolean(search.value.trim() || filter.value);
const knownWords = new WeakMap();

// Its id, its task, and what it did and gave. Not the names of its neighbours.
function wordsOf(id) {
  const trace = board.traces.get(id);
  if (!knownWords.has(trace)) {
    const parts = all(".text, .subplan .link", trace).map((part) => part.textContent);
    knownWords.set(trace, folded([id, ...parts].join("\n")));
  }
  return knownWords.get(trace);
}

const statusOf = (id) => (id === "[answer]" ? "template" : stateOf(id).status);

// Of the stage on show, with the items of its fan-outs.
function matchingIds() {
  const drawn = new Set(cards().map((card) => card.dataset.id));
  const words = folded(search.value).split(/\s+/).filter(Boolean);
  return [...board.traces.keys()]
    .filter((id) => drawn.has(ownerOf(id)) && (!filter.value || statusOf(id) === filter.value))
    .filter((id) => words.every((word) => wordsOf(id).includes(word)));
}

function drawMatches() {
  listStatuses();
  const ids = new Set(isSearching() ? matchingIds() : []);
  const owners = new Set([...ids].map(ownerOf));
  for (const element of [...cards(), ...lines(), ...board.rows]) {
    const isMatch = idsOf(element).some((id) => ids.has(id) || owners.has(id));
    element.classList.toggle("unmatched", isSearching() && !isMatch);
  }
  byId("found").value = isSearching() ? `${owners.size} of ${cards().length}` : "";
}

function listStatuses() {
  const chosen = filter.value;
  const statuses = new Set([...board.traces.keys()].map(statusOf)).add(chosen);
  const options = [...statuses].filter((status) => status && status !== "template").sort();
  if (["", ...options].join() === [...filter.options].map((option) => option.value).join() && filter.length) return;
  filter.replaceChildren(new Option("Any status", ""), ...options.map((status) => new Option(status)));
  filter.value = chosen;
}

// A subtask that is named comes before one that only mentions the words.
function bestMatch() {
  const [ids, typed] = [matchingIds(), folded(search.value.trim())];
  return ids.find((id) => folded(id) === typed) ?? ids.find((id) => folded(id).includes(typed)) ?? ids[0];
}

search.oninput = filter.oninput = () => {
  draw();
  if (isSearching()) revealCard(withId(cards(), ownerOf(bestMatch())));
};
search.onkeydown = (event) => {
  if (event.key !== "Enter" || event.isComposing) return; // Enter also ends a Korean syllable
  select(bestMatch());
  keepAboveTrace(selectedCard());
};
