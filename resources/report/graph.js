// Zoom, pan and the choice of detail for a graph that is laid out already.

const SMALLEST_READABLE_SCALE = 0.75;

function setUpGraph(card) {
  const viewports = [...card.querySelectorAll(".viewport")];
  let viewport, svg, scale;
  const fitted = () => Math.min(1, (viewport.clientWidth - 18) / svg.viewBox.baseVal.width);

  function zoom(next) {
    const middle = (viewport.scrollLeft + viewport.clientWidth / 2) / viewport.scrollWidth;
    scale = clamp(next, fitted() / 2, 3);
    svg.style.width = `${svg.viewBox.baseVal.width * scale}px`;
    viewport.scrollLeft = middle * viewport.scrollWidth - viewport.clientWidth / 2;
  }

  function show(index) {
    viewports.forEach((one, at) => { one.hidden = at !== index; });
    viewport = viewports[index];
    svg = viewport.querySelector("svg");
    zoom(fitted() > 0.6 ? fitted() : SMALLEST_READABLE_SCALE);
    viewport.scrollTo(0, 0);
    const marked = svg.querySelector(".marked")?.getBoundingClientRect();
    const frame = viewport.getBoundingClientRect();
    if (marked) viewport.scrollTo(marked.x - frame.x - frame.width / 2, marked.y - frame.y - frame.height / 2);
  }

  for (const button of card.querySelectorAll("[data-zoom]")) {
    button.onclick = () => zoom(button.dataset.zoom === "fit" ? fitted() : scale * button.dataset.zoom);
  }
  card.querySelector("select")?.addEventListener("change", (event) => show(event.target.selectedIndex));
  for (const one of viewports) {
    one.onmousemove = (event) => event.buttons === 1 && one.scrollBy(-event.movementX, -event.movementY);
  }
  show(0);
}
