// Going back in the run. A position is the index of an event, since many events share one moment.

const slider = byId("time");
const seconds = run.times.at(-1) ?? 0;
const timed = all("main :is([data-since], [data-until])");
const [veil, cursor] = ["veil", "cursor"].map((name) => {
  const rect = document.createElementNS("http://www.w3.org/2000/svg", "rect");
  rect.classList.add(name);
  return rect;
});
let now = seconds;
let frame = null;

function seek(wanted, time = run.times[wanted] ?? 0) {
  const hasMoved = wanted !== position || wanted === lastPosition;
  [position, now] = [wanted, time];
  slider.value = seconds ? (1000 * now) / seconds : 1000;
  byId("clock").value = `${now.toFixed(seconds < 10 ? 2 : 1)} s`;
  if (hasMoved) draw();
  else drawCursor();
}

function seekTime(time) {
  if (time >= seconds) seek(lastPosition);
  else seek(run.times.findLastIndex((at) => at <= time), time);
}

// A stage is shown at its last moment, when the observation that ended it is in.
function listStages() {
  const buttons = board.stages.map(({ dataset: { name, ends } }) =>
    make("button", { textContent: name, onclick: () => (play(false), seek(ends ? ends - 1 : lastPosition)) }),
  );
  byId("stages").replaceChildren(...(buttons.length > 1 ? buttons : []));
}

function drawPosition() {
  const index = stageIndex();
  document.body.classList.toggle("replaying", position < lastPosition);
  board.stages.forEach((each, n) => each.classList.toggle("current", n === index));
  board.listings.forEach((listing, n) => (listing.hidden = n !== index));
  all("#stages button").forEach((button, n) => (button.ariaPressed = n === index));

  for (const element of [...cards(), ...lines()]) {
    if (element.dataset.status !== "template") drawStatus(element);
  }
  for (const row of board.rows) {
    const { status, note } = stateOf(row.dataset.id);
    row.querySelector(".note").textContent = status === "not taken" ? status : note.split(", ")[0];
    row.classList.toggle("gone", status === "dropped");
  }
  const trace = board.traces.get(selected);
  for (const element of [...timed, ...(trace ? all("[data-since], [data-until]", trace) : [])]) {
    element.hidden = position < element.dataset.since || position >= element.dataset.until;
  }
  for (const element of trace ? all("[data-status-of]", trace) : []) {
    const { status, note } = stateOf(element.dataset.statusOf, boardOf(element));
    element.firstChild.textContent = element.firstChild.dataset.status = status;
    element.lastChild.textContent = note;
  }
  drawCursor();
}

function drawStatus(element) {
  const { status, note } = stateOf(element.dataset.id);
  element.dataset.status = status;
  element.classList.toggle("future", position < board.written.get(element.dataset.id));
  if (!element.matches(".card")) return;
  element.querySelector(".icon path").setAttribute("d", run.icons[status]);
  element.querySelector(".note").textContent = note;
  element.ariaLabel = `${element.dataset.id}, ${status}`;
}

function drawCursor() {
  if (!board.axis) return;
  const [left, width, top, bottom] = ["left", "width", "top", "bottom"].map((name) => Number(board.axis.dataset[name]));
  const passed = width * Math.max(0, Math.min(1, (now - board.offset) / board.seconds || 0));
  for (const [rect, size] of [[veil, width - passed + 8], [cursor, 1.5]]) {
    const place = { x: left + passed, y: top, width: position < lastPosition ? size : 0, height: bottom - top };
    for (const [name, value] of Object.entries(place)) rect.setAttribute(name, value);
    board.axis.parentNode.append(rect);
  }
}

function play(on) {
  cancelAnimationFrame(frame);
  Object.assign(byId("play"), { ariaPressed: on, textContent: on ? "Pause" : "Replay" });
  if (!on) return;
  const length = 1000 * Math.min(20, Math.max(4, seconds)); // long enough to follow, short enough to sit through
  const began = performance.now() - (length * (slider.value % 1000)) / 1000;
  (function advance() {
    const share = (performance.now() - began) / length;
    seekTime(share * seconds);
    if (share < 1) frame = requestAnimationFrame(advance);
    else play(false);
  })();
}

byId("play").onclick = () => play(byId("play").ariaPressed === "false");
slider.oninput = () => (play(false), seekTime(seconds * (slider.value / 1000)));
byId("player").hidden = !seconds;
