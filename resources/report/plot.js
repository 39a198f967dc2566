// Lines by step. None, zero and NaN/Inf have no place on the axis, so each gets a lane and a mark.

const LANE_HEIGHT = 15;
const LANES = [
  { state: NONE, name: "None" },
  { state: ZERO, name: "zero" },
  { state: NON_FINITE, name: "NaN/Inf", above: true },
];
const LEAST_DECADES = 0.7;

// A value between two gaps joins no line, so it gets a dot, as all do when few are in view.
function dottedBins(plot, index, fewInView) {
  const values = plot.data[index];
  const isLone = (bin) => (values[bin - 1] ?? null) === null && (values[bin + 1] ?? null) === null;
  return [...values.keys()].filter((bin) => values[bin] !== null && (fewInView || isLone(bin)));
}

function logTicks(_plot, _axis, low, high, stride) {
  const digits = high - low < 2 ? [1, 2, 5] : [1];
  const first = Math.floor(low / stride);
  const powers = Array.from({ length: Math.ceil(high / stride) - first + 1 }, (_, at) => (first + at) * stride);
  return powers.flatMap((power) => digits.map((digit) => power + Math.log10(digit))).filter((at) => at >= low && at <= high);
}

function strokeLabel({ label, colour, dashed }) {
  const stroke = element("i");
  stroke.className = "stroke";
  Object.assign(stroke.style, { color: `var(--${colour})`, borderTopStyle: dashed ? "dotted" : "solid" });
  return [stroke, label];
}

class LinePlot extends Chart {
  constructor(figure, axis, spec) {
    super(figure.querySelector(".chart"), axis);
    Object.assign(this, { spec, legend: figure.querySelector(".legend") });
    this.setLines(spec.lines);
  }

  setLines(lines) {
    this.lines = lines.map((line) => ({ ...line, curve: this.stream.curves[line.curve] }));
    this.legend.replaceChildren(...this.readings().map(({ label }) => element("span", ...label)));
    this.legend.hidden = lines.length === 1 && lines[0].curve >= this.stream.names?.length;
    // Where a bin holds several steps, the line is a band from their lowest to their highest value.
    const edges = this.stream.binSteps > 1 ? ["high", "low"] : ["high"];
    const scaled = (value) => (Number.isFinite(this.scaled(value)) ? this.scaled(value) : null);
    this.build({
      series: lines.length ? lines.flatMap((line) => edges.map(() => this.series(line, edges[1] ? 0.8 : 1.4))) : [{}],
      values: lines.length ? this.lines.flatMap(({ curve }) => edges.map((edge) => Array.from(curve[edge], scaled))) : [[]],
      bands: (edges[1] ? lines : []).map(({ colour }, at) => ({ series: [2 * at + 1, 2 * at + 2], fill: () => `${themeColour(colour)}4d` })),
      scale: { range: () => this.fit() },
      labels: { space: 28, ...(this.spec.log ? { incrs: WHOLE_NUMBERS, splits: logTicks } : {}), values: (_, ticks) => ticks.map((at) => this.tickText(at)) },
    });
  }

  series({ colour, dashed }, width) {
    const stroke = () => themeColour(colour);
    const filter = (plot, index) => dottedBins(plot, index, this.axis.stop - this.axis.first <= 40);
    return { stroke, width, dash: dashed ? [5, 4] : [], points: { show: false, filter, size: 4, fill: stroke } };
  }

  readings() {
    return this.lines.map((line) => ({ label: strokeLabel(line), curve: line.curve }));
  }

  // Logarithms on a linear axis: uPlot's own log axis ends long before a gradient's range does.
  scaled(value) {
    return !this.spec.log ? value : value > 0 ? Math.log10(value) : NaN;
  }

  // Finds the values and states in view, and returns a range with room for their lanes.
  fit() {
    let low = Infinity, high = -Infinity, states = 0;
    for (const { curve } of this.lines) {
      for (let bin = this.axis.first; bin < this.axis.stop; bin++) {
        states |= curve.states[bin];
        if (this.scaled(curve.low[bin]) < low) low = this.scaled(curve.low[bin]);
        if (this.scaled(curve.high[bin]) > high) high = this.scaled(curve.high[bin]);
      }
    }
    this.lanes = LANES.filter(({ state }) => states & state);
    this.isEmpty = low > high;
    if (this.isEmpty) [low, high] = [0, 1];
    const least = this.spec.log ? LEAST_DECADES : 1e-3 * Math.abs(high) || 1;
    const margin = Math.max((high - low) * 0.06, (least - (high - low)) / 2);
    this.numbers = [low - margin, high + margin];
    const above = states & NON_FINITE ? 1 : 0, pitch = LANE_HEIGHT + 3;
    const lane = ((high - low + 2 * margin) * pitch) / (this.box.clientHeight - AXIS_HEIGHT - 8 - this.lanes.length * pitch);
    return [this.numbers[0] - lane * (this.lanes.length - above), this.numbers[1] + lane * above];
  }

  tickText(at) {
    const isNumber = !this.isEmpty && at >= this.numbers[0] && at <= this.numbers[1];
    return isNumber ? formatNumber(this.spec.log ? 10 ** at : at, 6) : null;
  }

  paint(plot) {
    this.lanes.forEach((lane, place) => this.paintLane(lane, lane.above ? 0 : this.height - (place + 1) * (LANE_HEIGHT + 2)));
    if (this.isEmpty) {
      const why = this.lines.length ? "No value to draw on these steps" : "Tick variables in the table below";
      this.label(why, this.width / 2, this.height / 2, "center");
    }
    if (this.spec.mark !== null) this.paintMark(this.spec.mark, Math.round(plot.valToPos(this.spec.mark, "x")));
  }

  paintLane({ state, name }, top) {
    const { pen, axis } = this;
    const y = top + LANE_HEIGHT / 2;
    this.fill("raised", 0, top, this.width, LANE_HEIGHT);
    this.label(name, -5, y, "right", state === NON_FINITE ? "error" : "text");
    pen.lineWidth = 1.5;
    let lastX = -Infinity, turn = 0;
    for (let bin = axis.first; bin < axis.stop; bin++) {
      const x = ((bin + 0.5 - axis.first) / (axis.stop - axis.first)) * this.width;
      const holders = this.lines.filter(({ curve }) => curve.states[bin] & state);
      if (!holders.length || x - lastX < 9) continue;
      lastX = x;
      pen.strokeStyle = themeColour(state === NON_FINITE ? "error" : holders[turn++ % holders.length].colour);
      pen.beginPath();
      if (state === NONE) pen.arc(x, y, 3, 0, 2 * Math.PI);
      for (const slope of { [NON_FINITE]: [3, -3], [ZERO]: [0], [NONE]: [] }[state]) {
        pen.moveTo(x - 3, y - slope);
        pen.lineTo(x + 3, y + slope);
      }
      pen.stroke();
    }
  }

  paintMark(step, x) {
    if (x < 0 || x > this.width) return;
    for (let y = 0; y < this.height - 3; y += 6) this.fill("text", x, y, 1, 3);
    const text = `step ${formatStep(step)}`;
    const width = this.pen.measureText(text).width + 8;
    const left = x + width + 8 > this.width ? x - width - 6 : x + 7;
    const top = this.lanes.some(({ above }) => above) ? LANE_HEIGHT + 2 : 0;
    this.fill("panel", left, top, width, LANE_HEIGHT);
    this.label(text, left + 4, top + LANE_HEIGHT / 2, "left", "text");
  }
}
