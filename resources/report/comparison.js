// Joins up the parts of a comparison. The table chooses the variable in the last plot.

function setUpPair(section) {
  const axis = new StepAxis(DATA.streams[section.dataset.stream], 70);
  const plots = [...section.querySelectorAll(".plot")].map(
    (figure) => new LinePlot(figure, axis, JSON.parse(figure.dataset.plot)));
  axis.undoWith(section.querySelector(".unzoom"));

  const card = section.querySelector(".variables");
  if (!card) return;
  const names = [...card.querySelectorAll("tbody code")].map((cell) => cell.textContent);
  const table = new VariableTable(card, names, section.dataset.model, () => {
    const { title, lines } = JSON.parse(table.rows[table.ticked()[0]].dataset.plot);
    section.querySelector(".chosen h4").textContent = title;
    section.querySelector(".chosen .chart").setAttribute("aria-label", `${title}, by step`);
    plots.at(-1).setLines(lines);
  });
  card.querySelector(".filter").oninput = (event) => table.filter(event.target.value);
}

setUpTheme();
Promise.all(DATA.streams.map(unpack)).then(() => {
  document.documentElement.classList.add("drawn");
  document.querySelectorAll(".stream").forEach(setUpPair);
  document.querySelectorAll("[data-chart]").forEach((figure) => new SampleChart(figure));
});
