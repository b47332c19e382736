// The size of the DAG.

const SMALLEST_READABLE = 0.85;
const pictures = () => board.stages.map((each) => each.firstChild);
const largest = (side) => Math.max(...pictures().map((svg) => svg.viewBox.baseVal[side]));
let scale = 1;

function zoom(wanted) {
  scale = Math.min(2, Math.max(0.02, wanted));
  for (const svg of pictures()) svg.style.width = `${Math.floor(svg.viewBox.baseVal.width * scale)}px`;
  // As high as its highest stage, so that a replay does not move what is below.
  byId("plan").style.height = `${Math.ceil(largest("height") * scale) + 16}px`;
  revealCard(selectedCard());
}

function zoomToRead() {
  zoom(Math.max(SMALLEST_READABLE, Math.min(1, byId("plan").clientWidth / largest("width"))));
}

byId("smaller").onclick = () => zoom(scale / 1.25);
byId("larger").onclick = () => zoom(scale * 1.25);
byId("fit").onclick = () => {
  const { width, height } = stage().firstChild.viewBox.baseVal;
  const room = parseFloat(getComputedStyle(byId("plan")).maxHeight) - 16;
  zoom(Math.min(1, byId("plan").clientWidth / width, room / height));
};
