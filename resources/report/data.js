"use strict";
// The report's numbers, and how they read. `gradviz/report/html.py` packs them.

const DATA = JSON.parse(document.getElementById("data").textContent);
const OK = 1, NONE = 2, ZERO = 4, NON_FINITE = 8;

// Gives the stream its curves: for each bin of steps the lowest and highest value, and the states seen.
async function unpack(stream) {
  const packed = Uint8Array.from(atob(stream.packed), (char) => char.charCodeAt(0));
  const inflated = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(inflated).arrayBuffer());
  const cells = bytes.length / 9;
  const number = new DataView(new ArrayBuffer(8));
  const [low, high] = [0, 4].map((plane) => new Float64Array(cells).map((_, cell) => {
    for (let byte = 0; byte < 4; byte++) number.setUint8(byte, bytes[(plane + byte) * cells + cell]);
    return number.getFloat64(0);
  }));
  const states = bytes.subarray(8 * cells);
  stream.curves = Array.from({ length: cells / stream.bins }, (_, index) => {
    const part = (array) => array.subarray(index * stream.bins, (index + 1) * stream.bins);
    return { low: part(low), high: part(high), states: part(states) };
  });
}

function formatNumber(value, digits = 3) {
  const size = Math.abs(value);
  if (value === 0 || (size >= 1e-3 && size < 999.5)) return String(Number(value.toPrecision(digits)));
  return value.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
}

function formatStep(step) {
  return step.toLocaleString("en-US");
}

function describeSteps(stream, first, last = first) {
  const from = stream.start + first * stream.binSteps;
  const to = Math.min(stream.stop, stream.start + (last + 1) * stream.binSteps) - 1;
  return from === to ? `step ${formatStep(from)}` : `steps ${formatStep(from)} to ${formatStep(to)}`;
}

// All that a curve holds in the bins from `first` to `last`.
function describeValues(curve, first, last = first) {
  let low = Infinity, high = -Infinity, states = 0;
  for (let bin = first; bin <= last; bin++) {
    states |= curve.states[bin];
    if (curve.low[bin] < low) low = curve.low[bin];
    if (curve.high[bin] > high) high = curve.high[bin];
  }
  const parts = low <= high ? [[...new Set([formatNumber(low), formatNumber(high)])].join(" to ")] : [];
  if (states & NON_FINITE) parts.push("NaN/Inf");
  if (states & NONE) parts.push("None");
  if (states & ZERO) parts.push("exactly 0");
  return parts.join(", ") || "not recorded";
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function clamp(value, low, high) {
  return Math.min(high, Math.max(low, value));
}
