// Joins the parts up.

function setUpStream(section) {
  const stream = DATA.streams[section.dataset.stream];
  const longest = stream.labels.reduce((most, name) => Math.max(most, name.length), 0);
  const axis = new StepAxis(stream, clamp(16 + 6.4 * longest, 70, 230));
  const [norms] = [...section.querySelectorAll(".plot")].map(
    (figure) => new LinePlot(figure, axis, JSON.parse(figure.dataset.plot)));

  const plotTicked = () => norms.setLines(table.ticked().map((curve, place) => (
    { label: stream.names[curve], curve, colour: `curve-${place % DATA.curveColours}` })));
  const table = new VariableTable(section.querySelector(".variables"), stream.names, stream.model, plotTicked);
  for (const { curve } of norms.spec.lines) table.ticks[curve].checked = true;
  const heatmap = new Heatmap(section.querySelector(".heatmap .chart"), axis, (row) => table.ticks[row].click());

  const filters = section.querySelectorAll(".filter");
  for (const filter of filters) {
    filter.oninput = () => {
      filters.forEach((other) => { if (other !== filter) other.value = filter.value; });
      heatmap.setRows(table.filter(filter.value));
    };
  }
  axis.undoWith(section.querySelector(".unzoom"));
}

setUpTheme();
Promise.all(DATA.streams.map(unpack)).then(() => {
  document.documentElement.classList.add("drawn");
  for (const figure of document.querySelectorAll(".finding .plot")) {
    const spec = JSON.parse(figure.dataset.plot);
    new LinePlot(figure, new StepAxis(DATA.streams[spec.stream], 70), spec);
  }
  document.querySelectorAll("[data-chart]").forEach((figure) => new SampleChart(figure));
  document.querySelectorAll(".stream").forEach(setUpStream);
  document.querySelectorAll(".graph").forEach(setUpGraph);
});
