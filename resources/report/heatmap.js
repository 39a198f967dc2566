// Variables by step. Where several cells share a pixel it shows the worst state, or else the highest norm.

const HEATMAP_HEIGHT = 500;
const NAME_HEIGHT = 13;

function themeChannels(name) {
  return [1, 3, 5].map((at) => parseInt(themeColour(name).slice(at, at + 2), 16));
}

class Heatmap extends Chart {
  constructor(box, axis, onPick) {
    super(box, axis);
    Object.assign(this, { onPick, cancelled: new Set(this.stream.cancelled) });
    this.setRows([...this.stream.names.keys()]);
  }

  setRows(rows) {
    this.rows = rows;
    const rowHeight = clamp(Math.floor(HEATMAP_HEIGHT / rows.length), 1, 20);
    const height = clamp(rows.length * rowHeight, 20, HEATMAP_HEIGHT);
    this.box.style.height = `${height + AXIS_HEIGHT + 8}px`;
    const stride = Math.ceil((NAME_HEIGHT * rows.length) / height);
    this.build({
      series: [{}],
      values: [[]],
      scale: { dir: -1, range: () => [0, Math.max(1, rows.length)] },
      labels: {
        grid: { show: false },
        space: 1,
        splits: () => [...rows.keys()].filter((place) => place % stride === 0).map((place) => place + 0.5),
        values: (_, places) => places.map((place) => this.stream.labels[rows[Math.floor(place)]]),
      },
    });
    this.plot.over.onclick = (event) => this.rowsAt(event.offsetY).slice(0, 1).forEach(this.onPick);
  }

  // The variables under the pixel at y.
  rowsAt(y) {
    const { length } = this.rows;
    const place = (at) => Math.floor((at * length) / this.height);
    const first = clamp(place(y), 0, length - 1);
    return this.rows.slice(first, Math.max(first + 1, place(y + 1)));
  }

  readings(y) {
    return this.rowsAt(y).map((row) => ({ label: [this.stream.names[row]], curve: this.stream.curves[row] }));
  }

  paint() {
    const { width, height } = this;
    const image = new ImageData(width, height);
    const bins = Array.from({ length: width }, (_, x) => this.binsAt(x));
    const [low, high] = this.stream.scale.map(Math.log10);
    const [background, pale] = ["panel", "cancelled"].map(themeChannels);
    const marks = DATA.states.map((mark) => ({ ...mark, colour: themeChannels(mark.colour) }));
    for (let y = 0; y < height; y++) {
      const { states, norms } = this.pixelRow(y, bins);
      for (let x = 0; x < width; x++) {
        // One NaN step in a long run is too thin to notice, unless it is widened.
        const seen = states[x] | ((states[x - 1] | states[x + 1]) & NON_FINITE);
        if (!seen) continue;
        const mark = marks.findLast(({ state }) => seen & state);
        const shade = DATA.shades[Math.round(255 * clamp((Math.log10(norms[x]) - low) / (high - low), 0, 1))];
        const isHole = mark && states[x - 1] & states[x] & mark.state && mark.holes[y % 8][x % 8];
        image.data.set([...(isHole ? background : mark?.colour ?? (norms[x] ? shade : pale)), 255], 4 * (y * width + x));
      }
    }
    const cells = Object.assign(document.createElement("canvas"), { width, height });
    cells.getContext("2d").putImageData(image, 0, 0);
    this.pen.imageSmoothingEnabled = false;
    this.pen.drawImage(cells, 0, 0);
  }

  // A gradient that cancels by design counts as present, but has no norm.
  pixelRow(y, bins) {
    const states = new Uint8Array(bins.length), norms = new Float64Array(bins.length);
    for (const row of this.rowsAt(y)) {
      const curve = this.stream.curves[row], cancels = this.cancelled.has(row);
      bins.forEach(([first, last], x) => {
        for (let bin = first; bin <= last; bin++) {
          states[x] |= cancels && curve.states[bin] ? (curve.states[bin] & ~ZERO) | OK : curve.states[bin];
          if (!cancels && curve.high[bin] > norms[x]) norms[x] = curve.high[bin];
        }
      });
    }
    return { states, norms };
  }
}
