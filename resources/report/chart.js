// What line plots and the heatmap share: a uPlot chart along a stream's steps, and the read-out.

const AXIS_HEIGHT = 26;
const WHOLE_NUMBERS = Array.from({ length: 12 }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** power)).flat();

function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

function chartFont(box) {
  return `11px ${getComputedStyle(box).fontFamily}`;
}

function axisLook(font) {
  return { font, stroke: () => themeColour("muted"), ticks: { show: false }, grid: { stroke: () => themeColour("grid"), width: 1 } };
}

function showReadout(event, heading, rows) {
  const readout = document.getElementById("readout");
  readout.replaceChildren(element("b", heading), ...rows);
  readout.hidden = false;
  readout.style.left = "0";
  const fits = event.clientX + readout.offsetWidth + 32 < innerWidth;
  readout.style.left = `${Math.max(0, event.clientX + (fits ? 14 : -14 - readout.offsetWidth))}px`;
  readout.style.top = `${Math.min(event.clientY + 14, innerHeight - readout.offsetHeight - 4)}px`;
}

function hideReadout() {
  document.getElementById("readout").hidden = true;
}

// Charts that share an axis zoom together.
class StepAxis {
  static count = 0;

  constructor(stream, margin) {
    Object.assign(this, { stream, margin, key: `steps-${StepAxis.count++}`, first: 0, stop: stream.bins });
    this.steps = Array.from({ length: stream.bins }, (_, bin) => this.edge(bin + 0.5));
  }

  // The step at which a bin begins, less the half step by which a point stands inside its cell.
  edge(bin) {
    return this.stream.start - 0.5 + bin * this.stream.binSteps;
  }

  place(step) {
    return (step - this.edge(0)) / this.stream.binSteps;
  }

  // Widens a range of steps to whole bins, and makes those the bins in view.
  snap(from, to) {
    this.first = clamp(Math.floor(this.place(from) + 1e-6), 0, this.stream.bins - 1);
    this.stop = clamp(Math.ceil(this.place(to) - 1e-6), this.first + 1, this.stream.bins);
    if (this.button) this.button.disabled = this.stop - this.first === this.stream.bins;
    return [this.edge(this.first), this.edge(this.stop)];
  }

  undoWith(button) {
    this.button = button;
    const all = { min: this.edge(0), max: this.edge(this.stream.bins) };
    button.onclick = () => uPlot.sync(this.key).plots.forEach((plot) => plot.setScale("x", { ...all }));
  }
}

class Chart {
  static all = [];

  constructor(box, axis) {
    Object.assign(this, { box, axis, stream: axis.stream, font: chartFont(box) });
    Chart.all.push(this);
    new ResizeObserver(() => this.plot?.setSize(this.size())).observe(box);
  }

  size() {
    return { width: Math.max(200, this.box.clientWidth), height: this.box.clientHeight };
  }

  // `values` has an array for each of `series`. `scale` and `labels` are uPlot's options for the upright axis.
  build({ series, values, bands = [], scale, labels }) {
    const { axis, font } = this;
    const look = axisLook(font);
    this.plot?.destroy();
    this.plot = new uPlot({
      ...this.size(),
      padding: [8, 16, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { dist: 4 }, sync: { key: axis.key, scales: ["x", null] } },
      scales: {
        x: { time: false, min: axis.edge(axis.first), max: axis.edge(axis.stop), range: (_, from, to) => axis.snap(from, to) },
        y: scale,
      },
      axes: [
        { ...look, size: AXIS_HEIGHT, space: 80, incrs: WHOLE_NUMBERS, values: (_, steps) => steps.map(formatStep) },
        { ...look, size: () => clamp(this.box.clientWidth / 3, 60, axis.margin), ...labels },
      ],
      series: [{}, ...series],
      bands,
      hooks: { draw: [(plot) => this.paintOver(plot)] },
    }, [axis.steps, ...values], this.box);
    this.plot.over.addEventListener("mousemove", (event) => this.readOut(event));
    this.plot.over.addEventListener("mouseleave", hideReadout);
  }

  // Lets `paint` draw in the page's pixels, from the top left corner of the plotted area.
  paintOver(plot) {
    const { ctx: pen, bbox } = plot;
    Object.assign(this, { pen, width: Math.round(bbox.width / uPlot.pxRatio), height: Math.round(bbox.height / uPlot.pxRatio) });
    pen.save();
    pen.translate(bbox.left, bbox.top);
    pen.scale(uPlot.pxRatio, uPlot.pxRatio);
    pen.setLineDash([]);
    Object.assign(pen, { font: this.font, textBaseline: "middle" });
    this.label("step", -22, this.height + AXIS_HEIGHT / 2 - 2);
    this.paint(plot);
    pen.restore();
  }

  // The first and last bin under the pixel at x.
  binsAt(x) {
    const { first, stop } = this.axis;
    const place = (at) => Math.floor(first + (at / this.width) * (stop - first));
    const from = clamp(place(x), first, stop - 1);
    return [from, clamp(place(x + 1) - 1, from, stop - 1)];
  }

  fill(colour, ...box) {
    this.pen.fillStyle = themeColour(colour);
    this.pen.fillRect(...box);
  }

  label(text, x, y, align = "right", colour = "muted") {
    Object.assign(this.pen, { fillStyle: themeColour(colour), textAlign: align });
    this.pen.fillText(text, x, y);
  }

  readOut(event) {
    const [first, last] = this.binsAt(event.offsetX);
    const rows = this.readings(event.offsetY).map(({ label, curve }) =>
      element("div", element("span", ...label), element("b", describeValues(curve, first, last))));
    showReadout(event, describeSteps(this.stream, first, last), rows);
  }
}
