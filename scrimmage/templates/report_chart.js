// One chart: its lines, the dotted lines of changes, a readout, and a legend that switches lines off.

const STEADY_GREY = "#7b8798"; // it shows in both themes
const SHORTEST_LABEL = 9; // letters, as in "2 changes"
const REACH = 12; // pixels; how far from a line's end or a dotted line the pointer may be

// Plotly reads a few tags in its labels, so a name must not look like one.
const asText = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const stroke = (color) => make("span", { class: "line", style: `background:${color}` });
const figure = (...children) => make("span", { class: "figure" }, ...children);
const noiseBox = make("input", { type: "checkbox", checked: "", autocomplete: "off" });

// Lines. A trace's `meta` says which series it belongs to, and whether it is the noise behind a trend.

function tracesOf({ x, y, trend, std, color }, place, all) {
  const trace = (values, width, more) => ({ x, y: values, mode: "lines", line: { color, width, simplify: false }, meta: { place }, ...more });
  const middle = trend ?? y;
  const traces = [trace(middle, trend ? 2 : 1.5, { mode: x.length <= 12 ? "lines+markers" : "lines", marker: { size: 5 } })];
  if (trend) traces.unshift(trace(y, 1, { opacity: 0.22 / Math.sqrt(all.length), meta: { place, isNoise: true } }));
  if (std) {
    const edge = (sign) => middle.map((value, index) => value + sign * std[index]);
    const outline = { x: [...x, ...[...x].reverse()], y: [...edge(1), ...edge(-1).reverse()] };
    traces.unshift({ ...outline, mode: "none", fill: "toself", fillcolor: color, opacity: 0.14, meta: { place } });
  }
  return traces;
}

// The noise comes first, so that it covers no other series' line.
function allTraces(series) {
  const traces = series.flatMap(tracesOf);
  return [...traces.filter(({ meta }) => meta.isNoise), ...traces.filter(({ meta }) => !meta.isNoise)];
}

// Axes.

const areShares = (title, series) =>
  /win.rate|touch_rate|goal_rate|reward.share/.test(title) && series.every(({ y }) => y.every((value) => value >= 0 && value <= 1));

function valueAxis(title, series) {
  const low = Math.min(...series.map(({ y }) => Math.min(...y)));
  const high = Math.max(...series.map(({ y }) => Math.max(...y)));
  const axis = { exponentformat: Math.max(-low, high) >= 1000 ? "B" : "e", minexponent: Math.max(-low, high) >= 1000 ? 3 : 4 };
  if (areShares(title, series)) return { range: [-0.03, 1.03], tickformat: ".0%" };
  if (low === high && !series.some((each) => each.std)) {
    const size = Math.abs(high) || 1; // a flat line is shown with 0 in view
    return { ...axis, range: high < 0 ? [-1.5 * size, 0] : [-0.03 * size, 1.5 * size] };
  }
  return axis;
}

function stepRange(series) {
  const lastStep = Math.max(...series.map((each) => each.x.at(-1)));
  const firstStep = Math.min(...series.map((each) => each.x[0]));
  const from = firstStep > lastStep / 4 && firstStep < lastStep ? firstStep : 0; // an import begins far from 0
  const margin = 0.02 * (lastStep - from) || 1;
  return [from - margin, lastStep + margin];
}

function layoutOf(title, series, valueLabel) {
  const axis = { automargin: true, zeroline: false };
  return {
    height: 210,
    margin: { l: 10, r: 10, t: 14, b: 10 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: "system-ui, sans-serif", size: 11 },
    showlegend: false,
    hovermode: false, // Plotly cuts its labels off at the chart's edge, and drops those that do not fit
    xaxis: { ...axis, title: { text: "steps", standoff: 4 }, exponentformat: "B", range: stepRange(series) },
    yaxis: { ...axis, ...valueAxis(title, series), title: { text: valueLabel, standoff: 6 } },
  };
}

// Changes.

function changesOf(series) {
  const changes = [...new Set(series.map((each) => each.run))].flatMap((run) => run.changes.map((change) => ({ ...change, run })));
  return changes.sort((a, b) => a.steps - b.steps);
}

// Such as "stage doubles" or "learner.lr +2". Most resumes raise total_steps, which says the least.
function changeLabel(lines) {
  const stage = lines[0]?.match(/^the (stage .*?), as /);
  const line = lines.find((each) => !each.startsWith("total_steps:")) ?? lines[0] ?? "a change";
  const subject = stage?.[1] ?? (line.startsWith("the code in ") ? "code" : line.split(": ")[0]);
  return stage || lines.length < 2 ? subject : `${subject} +${lines.length - 1}`;
}

// Labels above the chart, which has room for `letters` in all. Changes too close for a label each share one.
function labelsOf(changes, [from, to], letters) {
  const stepsPerLetter = (to - from) / letters;
  const groups = [];
  for (const change of changes) {
    const isClose = groups.length && change.steps - groups.at(-1)[0].steps < SHORTEST_LABEL * stepsPerLetter;
    if (isClose) groups.at(-1).push(change);
    else groups.push([change]);
  }
  const middles = groups.map((group) => (group[0].steps + group.at(-1).steps) / 2);
  return groups.map((group, index) => {
    const labels = new Set(group.map((change) => changeLabel(change.changes)));
    const label = labels.size === 1 ? [...labels][0] : `${group.length} changes`;
    // A label may reach halfway to its neighbours. The end of a long key says the most.
    const left = index > 0 ? (middles[index - 1] + middles[index]) / 2 : from;
    const right = index < groups.length - 1 ? (middles[index] + middles[index + 1]) / 2 : to;
    const room = Math.max(Math.floor((right - left) / stepsPerLetter), 2);
    const text = label.length <= room ? label : labels.size === 1 ? `…${label.slice(1 - room)}` : `×${group.length}`;
    const half = (text.length * stepsPerLetter) / 2;
    const x = Math.min(Math.max(middles[index], left + half), right - half);
    return { text: asText(text), x, yref: "paper", y: 1, yanchor: "bottom", borderpad: 0, showarrow: false, font: { size: 10 } };
  });
}

// The dotted lines and their labels, as parts of a layout.
function marksOf(plot, series, [from, to]) {
  const changes = changesOf(series).filter(({ steps }) => steps >= from && steps <= to);
  const shapes = changes.map(({ steps, run }) => {
    const line = { color: isComparison ? colourOf(run) : STEADY_GREY, width: 1, dash: "dot" };
    return { type: "line", x0: steps, x1: steps, yref: "paper", y0: 0, y1: 1, line };
  });
  const letters = (plot.clientWidth - 80) / 6; // less the value axis, at about 6 pixels each
  return { shapes, annotations: labelsOf(changes, [from, to], letters) };
}

// The readout. It is text under the chart, so it wraps and is never cut off.

const precise = (value) => String(Number(value.toPrecision(6)));

function nearestIndex(steps, step) {
  return steps.reduce((best, each, index) => (Math.abs(each - step) < Math.abs(steps[best] - step) ? index : best), 0);
}

function reading({ x, y, trend, label, color }, index) {
  const point = `${precise(y[index])} at step ${x[index].toLocaleString("en")}`;
  const smoothed = trend ? [figure(`smoothed ${short(trend[index])}`)] : [];
  const name = make("span", { class: "key" }, stroke(color), make("span", {}, label, " ", ...smoothed));
  return make("div", { class: "reading" }, name, figure(point));
}

function changeReading({ run, steps, changes }) {
  const where = `${isComparison ? `${run.name}, ` : ""}step ${steps.toLocaleString("en")}`;
  return make("div", { class: "soft" }, `${where}: ${changes.join("; ")}`);
}

// Shows each series' point that is nearest to the pointer. A series that has ended or not yet begun there has none.
function showReadout(plot, series, pointerX, readout, spots) {
  const area = plot.querySelector(".nsewdrag").getBoundingClientRect();
  const origin = plot.getBoundingClientRect();
  const [from, to] = plot.layout.xaxis.range;
  const [low, high] = plot.layout.yaxis.range;
  const stepsPerPixel = (to - from) / area.width;
  const step = from + (pointerX - area.left) * stepsPerPixel;
  const reach = REACH * stepsPerPixel;
  readout.replaceChildren();
  spots.replaceChildren();
  for (const each of series.filter(({ x }) => step >= x[0] - reach && step <= x.at(-1) + reach)) {
    const index = nearestIndex(each.x, step);
    readout.append(reading(each, index));
    const across = (each.x[index] - from) / (to - from);
    const down = (high - (each.trend ?? each.y)[index]) / (high - low);
    if (Math.min(across, down) < 0 || Math.max(across, down) > 1) continue; // outside the zoomed view
    const left = area.left - origin.left + across * area.width;
    const top = area.top - origin.top + down * area.height;
    spots.append(make("div", { class: "spot", style: `left:${left}px;top:${top}px;background:${each.color}` }));
  }
  readout.append(...changesOf(series).filter(({ steps }) => Math.abs(steps - step) <= reach).map(changeReading));
  const roomBelow = innerHeight - origin.bottom;
  readout.classList.toggle("above", readout.offsetHeight > roomBelow && origin.top > roomBelow);
}

function withReadout(plot, shownSeries) {
  const readout = make("div", { class: "readout" });
  const spots = make("div");
  const show = (event) => showReadout(plot, shownSeries(), event.clientX, readout, spots);
  function hide() {
    readout.replaceChildren();
    spots.replaceChildren();
  }
  plot.addEventListener("pointermove", show);
  plot.addEventListener("pointerdown", show);
  plot.addEventListener("pointercancel", hide); // the touch became a scroll
  plot.addEventListener("pointerleave", (event) => event.pointerType === "touch" || hide());
  // A lifted finger leaves the readout until the next touch. Plotly never sees a touch, or it would zoom.
  document.addEventListener("pointerdown", hide, { capture: true });
  plot.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
  return make("div", { class: "chart" }, plot, spots, readout);
}

// The legend, and the whole chart.

function legendKey({ label, color, y, trend }, format, onSwitch) {
  const latest = trend ? `≈ ${format(trend.at(-1))}` : format(y.at(-1));
  const content = [stroke(color), make("span", {}, label, " ", figure(latest))];
  if (!onSwitch) return make("span", { class: "key" }, ...content);
  const key = make("button", { class: "key", "aria-pressed": "true" }, ...content);
  key.addEventListener("click", () => key.setAttribute("aria-pressed", onSwitch()));
  return key;
}

const undrawn = [];

// Plotly needs a chart's size, so it is drawn by `drawCharts`, once it is on the page.
function chart(title, series, { valueLabel = "", note = "" } = {}) {
  const plot = make("div", { class: "plot", role: "img", "aria-label": title });
  const hidden = new Set();
  const shownSeries = () => series.filter((each) => !hidden.has(each));
  const isVisible = ({ meta }) => !hidden.has(series[meta.place]) && (noiseBox.checked || !meta.isNoise);
  const marks = () => marksOf(plot, shownSeries(), plot.layout.xaxis.range);
  const update = () => Plotly.update(plot, { visible: plot.data.map(isVisible) }, marks());

  function switchSeries(each) {
    if (!hidden.delete(each)) hidden.add(each);
    update();
    return !hidden.has(each);
  }

  undrawn.push(() => {
    const traces = allTraces(series).map((trace) => ({ ...trace, visible: isVisible(trace) }));
    const layout = { ...layoutOf(title, series, valueLabel), ...marksOf(plot, series, stepRange(series)) };
    Plotly.newPlot(plot, traces, layout, { displayModeBar: false, responsive: true, doubleClick: "reset", showTips: false });
    if (changesOf(series).length) plot.on("plotly_relayout", update); // a zoom makes room for more labels
    if (series.some((each) => each.trend)) noiseBox.addEventListener("change", update);
  });
  const format = areShares(title, series) ? percent : short;
  const keys = series.map((each) => legendKey(each, format, series.length > 1 && (() => switchSeries(each))));
  const parts = [withReadout(plot, shownSeries), make("div", { class: "soft" }, ...keys), make("div", { class: "soft" }, note)];
  return make("div", { class: "card" }, make("h3", {}, title), ...parts);
}

function drawCharts() {
  for (const draw of undrawn.splice(0)) draw();
}
