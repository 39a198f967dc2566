// Variables by step. Where several cells share a pixel it shows the worst state, or else the highest norm.

const HEATMAP_HEIGHT = 500;
const SHADES = Array.from({ length: 256 }, (_, index) => {
  const place = (index / 255) * (DATA.ramp.length - 1);
  const [from, to] = [Math.floor(place), Math.ceil(place)].map((stop) => DATA.ramp[stop]);
  return [1, 3, 5].map((at) => {
    const [a, b] = [from, to].map((colour) => parseInt(colour.slice(at, at + 2), 16));
    return a + (b - a) * (place % 1);
  });
});

// Each state has a pattern as well as a colour. The key's swatches in the style sheet match these.
function statePattern(states, x, y) {
  if (states & NON_FINITE) return (x + y) % 8 && (x - y) % 8 ? [224, 36, 46] : [255, 255, 255];
  if (states & NONE) return (x + y) % 6 < 2 ? [107, 116, 128] : [196, 201, 209];
  if (states & ZERO) return x % 4 === 1 && y % 4 === 1 ? [60, 68, 80] : [238, 240, 243];
  return null;
}

class Heatmap extends Chart {
  constructor(canvas, axis, onPick) {
    super(canvas, axis);
    this.onPick = onPick;
    this.setRows([...this.stream.names.keys()]);
  }

  setRows(rows) {
    this.rows = rows;
    const rowHeight = clamp(Math.floor(HEATMAP_HEIGHT / rows.length), 1, 20);
    this.canvas.style.height = `${clamp(rows.length * rowHeight, 20, HEATMAP_HEIGHT) + 30}px`;
    this.draw();
  }

  // The variables under the pixel at y.
  rowsAt(y) {
    const { length } = this.rows;
    const place = (at) => Math.floor(((at - this.top) * length) / (this.bottom - this.top));
    const first = clamp(place(y), 0, length - 1);
    return this.rows.slice(first, Math.max(first + 1, place(y + 1)));
  }

  readings(y) {
    return this.rowsAt(y).map((row) => ({ label: [this.stream.names[row]], curve: this.stream.curves[row] }));
  }

  click(y) {
    this.rowsAt(y).slice(0, 1).forEach(this.onPick);
  }

  paint() {
    const [width, height] = [this.right - this.left, this.bottom - this.top];
    const image = new ImageData(width, height);
    const bins = Array.from({ length: width }, (_, x) => this.binsAt(this.left + x));
    const [low, high] = this.stream.scale;
    for (let y = 0; y < height; y++) {
      const states = new Uint8Array(width), norms = new Float64Array(width);
      for (const { curve } of this.readings(this.top + y)) {
        bins.forEach(([first, last], x) => {
          for (let bin = first; bin <= last; bin++) {
            states[x] |= curve.states[bin];
            if (curve.high[bin] > norms[x]) norms[x] = curve.high[bin];
          }
        });
      }
      for (let x = 0; x < width; x++) {
        // One NaN step in a long run is too thin to notice, unless it is widened.
        const seen = states[x] | ((states[x - 1] | states[x + 1]) & NON_FINITE);
        const shade = Math.round(255 * clamp((Math.log10(norms[x]) - low) / (high - low), 0, 1));
        if (seen) image.data.set([...(statePattern(seen, x, y) ?? SHADES[shade]), 255], 4 * (y * width + x));
      }
    }
    const cells = Object.assign(document.createElement("canvas"), { width, height });
    cells.getContext("2d").putImageData(image, 0, 0);
    this.pen.imageSmoothingEnabled = false;
    this.pen.drawImage(cells, this.left, this.top);
    this.paintNames(height / this.rows.length);
  }

  paintNames(rowHeight) {
    for (let index = 0; index < this.rows.length; index += Math.ceil(13 / rowHeight)) {
      const name = this.stream.names[this.rows[index]];
      const tail = (length) => (length < name.length ? `…${name.slice(-length)}` : name);
      let length = Math.min(name.length, 60);
      while (length > 1 && this.pen.measureText(tail(length)).width > this.left - 10) length--;
      this.label(tail(length), this.left - 8, this.top + (index + 0.5) * rowHeight);
    }
  }
}
