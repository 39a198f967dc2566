// What line plots and the heatmap share: a step axis, zoom by dragging, a crosshair and a read-out.

// The bins in view, from `first` up to `stop`. Charts that share one zoom together.
class StepAxis {
  constructor(stream, margin) {
    Object.assign(this, { stream, margin, first: 0, stop: stream.bins, listeners: [] });
  }

  show(first = 0, stop = this.stream.bins) {
    Object.assign(this, { first, stop });
    this.listeners.forEach((listener) => listener());
  }

  undoWith(button) {
    button.onclick = () => this.show();
    this.listeners.push(() => { button.disabled = this.stop - this.first === this.stream.bins; });
  }
}

function roundTicks(low, high, count, smallest = 0) {
  const rough = Math.max((high - low) / count, smallest);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const gap = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const first = Math.ceil(low / gap);
  return Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, index) => (first + index) * gap);
}

function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

class Chart {
  static all = [];

  constructor(canvas, axis) {
    Object.assign(this, { canvas, axis, stream: axis.stream, pen: canvas.getContext("2d") });
    this.picture = document.createElement("canvas"); // Without the crosshair.
    this.pressedAt = null;
    Chart.all.push(this);
    axis.listeners.push(() => this.draw());
    new ResizeObserver(() => this.draw()).observe(canvas);
    canvas.onpointerdown = (event) => this.press(event);
    canvas.onpointermove = (event) => this.move(event);
    canvas.onpointerup = (event) => this.release(event);
    canvas.onpointerleave = canvas.onpointercancel = () => this.leave();
    canvas.ondblclick = () => axis.show();
  }

  // The x of a place on the step axis, counted in bins.
  x(place) {
    return this.left + ((place - this.axis.first) / (this.axis.stop - this.axis.first)) * (this.right - this.left);
  }

  xOfStep(step) {
    return this.x((step + 0.5 - this.stream.start) / this.stream.binSteps);
  }

  // The first and last bin under the pixel at x.
  binsAt(x) {
    const { first, stop } = this.axis;
    const place = (at) => first + ((at - this.left) / (this.right - this.left)) * (stop - first);
    const from = clamp(Math.floor(place(x)), first, stop - 1);
    return [from, clamp(Math.floor(place(x + 1)) - 1, from, stop - 1)];
  }

  draw() {
    const { canvas, pen, picture } = this;
    if (canvas.clientWidth < 100) return;
    picture.width = canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    picture.height = canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
    pen.textBaseline = "middle";
    this.left = Math.round(clamp(canvas.clientWidth / 4, 60, this.axis.margin));
    this.right = canvas.clientWidth - 12;
    this.top = 8;
    this.bottom = canvas.clientHeight - 22;
    this.drawStepAxis();
    this.paint();
    picture.getContext("2d").drawImage(canvas, 0, 0);
  }

  drawStepAxis() {
    const { start, stop, binSteps } = this.stream;
    const last = Math.min(stop, start + this.axis.stop * binSteps) - 1;
    for (const step of roundTicks(start + this.axis.first * binSteps, last, (this.right - this.left) / 80, 1)) {
      const x = Math.round(this.xOfStep(step));
      this.fill("grid", x, this.top, 1, this.bottom - this.top + 4);
      this.label(formatStep(step), x, this.bottom + 14, "center");
    }
    this.fill("line", this.left, this.bottom, this.right - this.left, 1);
    this.label("step", this.left - 22, this.bottom + 14);
  }

  fill(colour, ...box) {
    this.pen.fillStyle = themeColour(colour);
    this.pen.fillRect(...box);
  }

  label(text, x, y, align = "right", colour = "quiet") {
    Object.assign(this.pen, { fillStyle: themeColour(colour), textAlign: align });
    this.pen.fillText(text, x, y);
  }

  press(event) {
    if (event.button !== 0) return;
    this.pressedAt = event.offsetX;
    this.canvas.setPointerCapture(event.pointerId);
  }

  move(event) {
    const x = clamp(event.offsetX, this.left, this.right - 1);
    const from = clamp(this.pressedAt ?? x, this.left, this.right - 1);
    this.restore();
    this.pen.globalAlpha = from === x ? 0.8 : 0.25;
    this.fill("accent", Math.min(from, x), this.top, Math.abs(x - from) + 1, this.bottom - this.top);
    this.pen.globalAlpha = 1;

    const [first, last] = this.binsAt(x);
    const rows = this.readings(event.offsetY).map(({ label, curve }) =>
      element("div", element("span", ...label), element("b", describeValues(curve, first, last))));
    const readout = document.getElementById("readout");
    readout.replaceChildren(element("b", describeSteps(this.stream, first, last)), ...rows);
    readout.hidden = false;
    readout.style.left = "0";
    const fits = event.clientX + readout.offsetWidth + 32 < innerWidth;
    readout.style.left = `${Math.max(0, event.clientX + (fits ? 14 : -14 - readout.offsetWidth))}px`;
    readout.style.top = `${Math.min(event.clientY + 14, innerHeight - readout.offsetHeight - 4)}px`;
  }

  release(event) {
    if (this.pressedAt === null) return;
    const [from, to] = [this.pressedAt, event.offsetX].sort((a, b) => a - b);
    this.pressedAt = null;
    if (to - from > 4) this.axis.show(this.binsAt(from)[0], this.binsAt(to)[1] + 1);
    else this.click?.(event.offsetY);
  }

  leave() {
    this.pressedAt = null;
    document.getElementById("readout").hidden = true;
    this.restore();
  }

  restore() {
    const size = [this.canvas.width / devicePixelRatio, this.canvas.height / devicePixelRatio];
    this.pen.clearRect(0, 0, ...size);
    this.pen.drawImage(this.picture, 0, 0, ...size);
  }
}
