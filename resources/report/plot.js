// Lines by step. None, zero and NaN/Inf have no place on the axis, so each gets a lane and a mark.

const LANE_HEIGHT = 15;
const LANES = [
  { state: NON_FINITE, name: "NaN/Inf", above: true },
  { state: ZERO, name: "zero" },
  { state: NONE, name: "None" },
];

class LinePlot extends Chart {
  constructor(figure, axis, spec) {
    super(figure.querySelector("canvas"), axis);
    Object.assign(this, { spec, legend: figure.querySelector(".legend") });
    this.setLines(spec.lines);
  }

  setLines(lines) {
    this.lines = lines.map((line, index) => ({
      ...line, curve: this.stream.curves[line.curve], colour: DATA.colours[index % DATA.colours.length],
    }));
    this.legend.replaceChildren(...this.readings().map(({ label }) => element("span", ...label)));
    this.legend.hidden = lines.length === 1 && lines[0].curve >= this.stream.names.length;
    this.draw();
  }

  readings() {
    return this.lines.map(({ label, curve, colour, dashed }) => {
      const stroke = element("i");
      stroke.className = "stroke";
      Object.assign(stroke.style, { color: colour, borderTopStyle: dashed ? "dotted" : "solid" });
      return { label: [stroke, label], curve };
    });
  }

  paint() {
    let { top, bottom } = this;
    let low = Infinity, high = -Infinity, states = 0;
    for (const { curve } of this.lines) {
      for (let bin = this.axis.first; bin < this.axis.stop; bin++) {
        states |= curve.states[bin];
        if (this.scaled(curve.low[bin]) < low) low = this.scaled(curve.low[bin]);
        if (this.scaled(curve.high[bin]) > high) high = this.scaled(curve.high[bin]);
      }
    }
    for (const lane of LANES.filter(({ state }) => states & state).reverse()) {
      this.paintLane(lane, lane.above ? top : bottom - LANE_HEIGHT);
      if (lane.above) top += LANE_HEIGHT + 4;
      else bottom -= LANE_HEIGHT + 2;
    }
    if (low <= high) {
      const room = high - low > 1e-5 * Math.abs(high) ? (high - low) * 0.06 : Math.abs(high) * 0.1 || 0.5;
      const y = (scaled) => bottom - ((scaled - low + room) / (high - low + 2 * room)) * (bottom - top);
      this.paintValueAxis(low - room, high + room, y, (bottom - top) / 30);
      this.lines.forEach((line) => this.paintLine(line, (value) => y(this.scaled(value))));
    } else {
      const why = this.lines.length ? "No value to draw on these steps" : "Tick variables in the table below";
      this.label(why, (this.left + this.right) / 2, (top + bottom) / 2, "center");
    }
    if (this.spec.mark !== null) this.paintMark(this.spec.mark);
  }

  scaled(value) {
    return !this.spec.log ? value : value > 0 ? Math.log10(value) : NaN;
  }

  paintValueAxis(low, high, y, count) {
    let ticks;
    if (!this.spec.log) ticks = roundTicks(low, high, count);
    else if (high - low < 1) ticks = roundTicks(10 ** low, 10 ** high, count);
    else if (high - low < 2.5) {
      const powers = roundTicks(low - 1, high, Infinity, 1);
      ticks = powers.flatMap((power) => [10 ** power, 3 * 10 ** power]);
    } else ticks = roundTicks(low, high, count, 1).map((power) => 10 ** power);
    for (const tick of ticks.filter((one) => this.scaled(one) >= low && this.scaled(one) <= high)) {
      const at = Math.round(y(this.scaled(tick)));
      this.fill("grid", this.left, at, this.right - this.left, 1);
      this.label(formatNumber(tick, 6), this.left - 8, at);
    }
  }

  paintLine({ curve, colour, dashed }, y) {
    const { pen, axis } = this;
    Object.assign(pen, { strokeStyle: colour, fillStyle: colour, lineJoin: "round" });
    pen.setLineDash(dashed ? [5, 4] : []);
    const drawable = (bin) => bin < axis.stop && !Number.isNaN(y(curve.low[bin]));
    for (let bin = axis.first; bin < axis.stop; bin++) {
      const run = [];
      for (; drawable(bin); bin++) run.push(bin);
      const [highs, lows] = [curve.high, curve.low].map((edge) => run.map((at) => [this.x(at + 0.5), y(edge[at])]));
      if (run.length === 1 || axis.stop - axis.first <= 40) {
        [...highs, ...lows].forEach(([x, at]) => pen.fillRect(x - 1.5, at - 1.5, 3, 3));
      }
      // Where a bin holds several steps, the line is a band from their lowest to their highest value.
      const banded = this.stream.binSteps > 1 && !dashed;
      pen.beginPath();
      (banded ? [...highs, ...lows.reverse()] : highs).forEach((point) => pen.lineTo(...point));
      pen.lineWidth = banded ? 0.8 : 1.4;
      pen.stroke();
      pen.globalAlpha = 0.3;
      if (banded) pen.fill();
      pen.globalAlpha = 1;
    }
    pen.setLineDash([]);
  }

  paintLane({ state, name }, top) {
    const { pen } = this;
    const y = top + LANE_HEIGHT / 2;
    this.fill("sunken", this.left, top, this.right - this.left, LANE_HEIGHT);
    this.label(name, this.left - 8, y, "right", state === NON_FINITE ? "error" : "text");
    pen.lineWidth = 1.5;
    let lastX = -Infinity, turn = 0;
    for (let bin = this.axis.first; bin < this.axis.stop; bin++) {
      const x = this.x(bin + 0.5);
      const holders = this.lines.filter(({ curve }) => curve.states[bin] & state);
      if (!holders.length || x - lastX < 9) continue;
      lastX = x;
      pen.strokeStyle = state === NON_FINITE ? themeColour("error") : holders[turn++ % holders.length].colour;
      pen.beginPath();
      if (state === NONE) pen.arc(x, y, 3, 0, 2 * Math.PI);
      for (const slope of { [NON_FINITE]: [3, -3], [ZERO]: [0], [NONE]: [] }[state]) {
        pen.moveTo(x - 3, y - slope);
        pen.lineTo(x + 3, y + slope);
      }
      pen.stroke();
    }
  }

  paintMark(step) {
    const x = Math.round(this.xOfStep(step));
    if (x < this.left || x > this.right) return;
    for (let y = this.top; y < this.bottom - 3; y += 6) this.fill("text", x, y, 1, 3);
    const text = `step ${formatStep(step)}`;
    const width = this.pen.measureText(text).width + 8;
    const left = x + width + 8 > this.right ? x - width - 6 : x + 7;
    this.fill("card", left, this.top, width, LANE_HEIGHT);
    this.label(text, left + 4, this.top + LANE_HEIGHT / 2, "left", "text");
  }
}
