// The small charts of examined steps and epochs: by step, by layer or by time step, with a dot on each value.

class SampleChart {
  constructor(figure) {
    const box = figure.querySelector(".chart"), spec = JSON.parse(figure.dataset.chart);
    const size = () => ({ width: Math.max(200, box.clientWidth), height: box.clientHeight });
    const look = axisLook(chartFont(box));
    const [first, last] = [spec.x[0], spec.x.at(-1)];
    const margin = spec.places.length || first === last ? 0.5 : (last - first) / 50;
    const place = (at) => (spec.places.length ? spec.labels[at] : formatStep(at));
    this.spec = spec;
    this.plot = new uPlot({
      ...size(),
      padding: [8, 16, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false } },
      scales: { x: { time: false, range: [first - margin, last + margin] }, y: { range: (_, low, high) => this.fit(low, high) } },
      axes: [
        { ...look, size: AXIS_HEIGHT, space: spec.places.length ? 76 : 60, incrs: WHOLE_NUMBERS, values: (_, ticks) => ticks.map(place) },
        { ...look, size: 56, space: 28, ...(spec.log ? { incrs: WHOLE_NUMBERS, splits: logTicks } : {}), values: (_, ticks) => ticks.map((at) => this.text(at)) },
      ],
      series: [{}, ...spec.lines.map(({ colour, dashed }) => {
        const stroke = () => themeColour(colour);
        return { stroke, width: 1.4, spanGaps: true, dash: dashed ? [5, 4] : [], points: { show: spec.dotted, size: 5, fill: stroke } };
      })],
    }, [spec.x, ...spec.lines.map(({ values }) => values)], box);
    figure.querySelector(".legend").replaceChildren(...spec.lines.map((line) => element("span", ...strokeLabel(line))));
    this.plot.over.addEventListener("mousemove", (event) => this.readOut(event));
    this.plot.over.addEventListener("mouseleave", hideReadout);
    Chart.all.push(this);
    new ResizeObserver(() => this.plot.setSize(size())).observe(box);
  }

  fit(low, high) {
    [low, high] = [Math.min(low ?? 0, ...this.spec.includes), Math.max(high ?? 1, ...this.spec.includes)];
    const least = this.spec.log ? LEAST_DECADES : 1e-3 * Math.abs(high) || 1;
    const margin = Math.max((high - low) * 0.06, (least - (high - low)) / 2);
    return [low - margin, high + margin];
  }

  text(value) {
    return formatNumber(this.spec.log ? 10 ** value : value);
  }

  readOut(event) {
    const { spec } = this, at = this.plot.posToIdx(event.offsetX);
    const rows = spec.lines.filter(({ values }) => values[at] !== null).map((line) =>
      element("div", element("span", ...strokeLabel(line)), element("b", this.text(line.values[at]))));
    showReadout(event, spec.places[at] ?? `${spec.axis} ${formatStep(spec.x[at])}`, rows);
  }
}
