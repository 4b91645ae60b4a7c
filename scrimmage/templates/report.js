"use strict";
const { runs } = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#2f6fed", "#e8802b", "#1fa37a", "#d6455d", "#8b5cf6", "#0e9fb8", "#a8860b", "#7b8798"];
const colour = (index) => COLOURS[index % COLOURS.length];
const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [380, 180, 44, 368, 8, 160];
const SVG_TAGS = new Set(["svg", "path", "line", "text", "circle", "title"]);

// Children are appended as nodes or as text, never as markup.
function make(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function short(value) {
  if (typeof value !== "number") return value ?? "–";
  if (value && (Math.abs(value) < 1e-3 || Math.abs(value) >= 1e15)) return Number(value.toPrecision(3)).toExponential();
  return value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 }).replace("K", "k");
}
const percent = (share) => `${Math.round(100 * share)}%`;
const duration = (s) => (s < 120 ? `${Math.round(s)} s` : s < 7200 ? `${Math.round(s / 60)} min` : `${(s / 3600).toFixed(1)} h`);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const swatch = (fill) => make("span", { class: "swatch", style: `background:${fill}` });

function ticks(low, high) {
  const rough = (high - low) / 5, unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough * 0.999), first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step + 0);
}

// A series has a label, a colour, its run, x and y, and perhaps low and high.
function chart(title, series) {
  const extreme = (pick, column) => pick(...series.map((each) => pick(...column(each))));
  let [x0, x1] = [Math.min, Math.max].map((pick) => extreme(pick, (each) => each.x));
  let [y0, y1] = [Math.min, Math.max].map((pick) => extreme(pick, (each) => (each.isUncertain ? [...each.low, ...each.high] : each.y)));
  const margin = y1 - y0 > Math.abs(y1) * 1e-9 ? (y1 - y0) * 0.08 : Math.abs(y1) * 0.1 || 1;
  [y0, y1, x0, x1] = [y0 - margin, y1 + margin, x0 < x1 / 4 || x0 === x1 ? 0 : x0, x1 || 1];
  const x = (steps) => (LEFT + ((steps - x0) / (x1 - x0)) * (RIGHT - LEFT)).toFixed(1);
  const y = (value) => (BOTTOM - Math.min(Math.max((value - y0) / (y1 - y0), 0), 1) * (BOTTOM - TOP)).toFixed(1);
  const points = (each, column) => column.map((value, index) => `${x(each.x[index])},${y(value)}`);
  const rule = (at, more, ...children) => make("line", { x1: at, x2: at, y1: TOP, y2: BOTTOM, ...more }, ...children);

  const svg = make("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title });
  for (const value of ticks(y0, y1)) {
    svg.append(make("line", { x1: LEFT, x2: RIGHT, y1: y(value), y2: y(value), stroke: "var(--line)" }));
    svg.append(make("text", { x: LEFT - 6, y: y(value), dy: 4, "text-anchor": "end" }, short(value)));
  }
  for (const steps of ticks(x0, x1)) svg.append(make("text", { x: x(steps), y: HEIGHT - 4, "text-anchor": "middle" }, short(steps)));
  for (const each of series) {
    if (each.low) {
      const outline = [...points(each, each.high), ...points(each, each.low).reverse()];
      svg.append(make("path", { d: `M${outline.join("L")}Z`, fill: each.colour, opacity: 0.14 }));
    }
    const line = points(each, each.y);
    svg.append(make("path", { d: `M${line.join("L")}`, fill: "none", stroke: each.colour, "stroke-width": 1.5, "stroke-linejoin": "round" }));
    for (const point of line.length <= 12 ? line : []) {
      svg.append(make("circle", { cx: point.split(",")[0], cy: point.split(",")[1], r: 2.5, fill: each.colour }));
    }
  }
  for (const run of new Set(series.map((each) => each.run))) {
    for (const { steps, changes } of run.changes.filter(({ steps }) => steps >= x0 && steps <= x1)) {
      const stroke = runs.length > 1 ? colour(runs.indexOf(run)) : "var(--soft)";
      svg.append(rule(x(steps), { class: "change", stroke, "stroke-width": 1.5, "stroke-dasharray": "3 3" }, make("title", {}, changes.join("\n"))));
    }
  }

  const cursor = rule(0, { stroke: "var(--soft)", visibility: "hidden", "pointer-events": "none" });
  const legend = make("div", { class: "soft" });
  function readOut(steps) {
    const keys = series.map((each) => {
      const index = each.x.findIndex((value) => value >= steps);
      return make("span", { class: "key" }, swatch(each.colour), `${each.label} ${short(each.y.at(index))}`);
    });
    legend.replaceChildren(...keys, steps < Infinity ? `at ${short(steps)}` : "");
    cursor.setAttribute("visibility", steps < Infinity ? "visible" : "hidden");
    for (const end of steps < Infinity ? ["x1", "x2"] : []) cursor.setAttribute(end, x(steps));
  }
  svg.addEventListener("pointermove", (event) => {
    const box = svg.getBoundingClientRect(), share = (((event.clientX - box.left) / box.width) * WIDTH - LEFT) / (RIGHT - LEFT);
    readOut(x0 + Math.min(Math.max(share, 0), 1) * (x1 - x0));
  });
  svg.addEventListener("pointerleave", () => readOut(Infinity));
  svg.append(cursor);
  readOut(Infinity);
  return make("div", { class: "card" }, make("h3", {}, title), svg, legend);
}

const names = new Set(runs.flatMap((run) => Object.keys(run.curves)));
for (const name of ["steps", "iteration"]) names.delete(name);

function seriesOf(run, name, label, index) {
  if (!Object.hasOwn(run.curves, name)) return [];
  const curve = run.curves[name], spread = name.startsWith("league/rating") && run.curves[`${name}_std`];
  const band = spread && { isUncertain: true, low: curve.y.map((y, i) => y - spread.y[i]), high: curve.y.map((y, i) => y + spread.y[i]) };
  return [{ ...curve, ...band, run, label, colour: colour(index) }];
}

// Each takes its metrics out of `names`, so that none is shown twice.
function take(pattern) {
  const taken = [...names].filter((name) => pattern.test(name) && !(name.endsWith("_std") && names.has(name.slice(0, -4)) && pattern.source !== "."));
  for (const name of taken) names.delete(name);
  return taken;
}
const oneEach = (pattern) =>
  take(pattern).map((name) => chart(name, runs.flatMap((run, index) => seriesOf(run, name, runs.length > 1 ? run.name : "", index))));
function together(title, pattern) {
  const taken = take(pattern);
  return runs.flatMap((run) => {
    const series = taken.flatMap((name, index) => seriesOf(run, name, name.replace(pattern, ""), index));
    return series.length ? [chart(runs.length > 1 ? `${title}: ${run.name}` : title, series)] : [];
  });
}

function section(title, nodes, kind = "grid") {
  if (nodes.length) document.body.append(make("h2", {}, title), make("div", { class: kind }, ...nodes));
}
const row = (tag, first, ...cells) => make("tr", {}, make(tag, { class: "left" }, ...first), ...cells.map((cell) => make(tag, {}, cell)));
const card = (...children) => make("div", { class: "card wide" }, ...children);

function summary() {
  const rows = runs.map((run, index) => {
    const latest = ["steps_per_second", "episode_return", "league/rating"].map((name) => short(run.curves[name]?.y.at(-1)));
    const time = duration(sum(Object.values(run.seconds)));
    return row("td", [swatch(colour(index)), run.name], short(run.steps), run.iterations.toLocaleString("en"), time, ...latest);
  });
  return card(make("table", {}, row("th", ["run"], "steps", "iterations", "time", "steps/s", "return", "rating"), ...rows));
}

function crossTable({ name, league }) {
  const cell = (record) => {
    if (!record) return make("td");
    const [wins, draws] = record, rate = (wins + draws / 2) / sum(record);
    const strength = Math.abs(rate - 0.5) * 1.3 * Math.min(sum(record) / 20, 1) + 0.06;
    const style = `background:rgba(${rate >= 0.5 ? "31,163,122" : "214,69,93"},${strength})`;
    return make("td", { style, title: `${record.join("-")} (wins-draws-losses)` }, percent(rate), make("div", { class: "soft" }, `of ${short(sum(record))}`));
  };
  const header = make("tr", {}, make("th"), ...league.columns.map((column) => make("th", {}, short(column))));
  const rows = league.rows.map((label, index) => make("tr", {}, make("th", {}, short(label)), ...league.cells[index].map(cell)));
  const note = "The row's win rate against the column, in the training games that led up to the row's snapshot. A draw counts half.";
  return card(make("h3", {}, name), make("table", { class: "cross" }, header, ...rows), make("div", { class: "soft" }, note));
}

function timeBar({ name, seconds }) {
  const total = sum(Object.values(seconds)), phases = Object.entries(seconds).map((phase, index) => [...phase, colour(index)]);
  const spent = phases.filter(([, value]) => value > 0);
  const bar = spent.map(([, value, fill]) => make("div", { style: `flex:${value / total};background:${fill}` }));
  const keys = spent.map(([phase, value, fill]) => make("span", { class: "key" }, swatch(fill), `${phase} ${percent(value / total)} (${duration(value)})`));
  return card(make("h3", {}, name), make("div", { class: "bar" }, ...bar), make("div", { class: "soft" }, ...keys));
}

function changeList({ name, changes }) {
  const rows = changes.map((each) => make("tr", {}, make("th", {}, `at ${short(each.steps)}`), make("td", { class: "left" }, each.changes.join("\n"))));
  return card(make("h3", {}, name), make("table", {}, ...rows));
}

document.title = runs.map((run) => run.name).join(", ");
document.body.append(make("h1", {}, runs.length > 1 ? `${runs.length} runs` : runs[0].name), summary());
section("Is it getting better?", [
  ...oneEach(/^league\/rating$/),
  ...together("win rate in training", /^league\/win_rate\//),
  ...oneEach(/^eval\/(.*\/win_rate|return)$/),
  ...oneEach(/(^|\/)(episode_return|unperturbed_fitness)$/),
  ...together("reward shares", /^game\/reward_share\//),
  ...oneEach(/^game\/(?!reward\/)/),
]);
section("The league's cross-table", runs.filter((run) => run.league).map(crossTable), "");
section("Where the time went", runs.filter((run) => sum(Object.values(run.seconds))).map(timeBar), "");
section("Config changes, dashed in the charts", runs.filter((run) => run.changes.length).map(changeList), "");
section("Learning", [
  ...oneEach(/(^|\/)(steps_per_second|episode_length|kl|clip_fraction|entropy|explained_variance|value_loss|actor_lr)$/),
  ...oneEach(/(^|\/)(teacher_kl|fitness|sigma|novelty|novelty_weight|gene_diversity)$/),
  ...together("fitness by gene", /gene_fitness\//),
]);
const rest = make("details", {}, make("summary", {}, `All other metrics (${names.size})`));
rest.addEventListener("toggle", () => rest.append(make("div", { class: "grid" }, ...oneEach(/./))), { once: true });
document.body.append(rest);
