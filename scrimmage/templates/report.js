"use strict";
const { runs } = JSON.parse(document.getElementById("data").textContent);
const isComparison = runs.length > 1;
const COLOURS = ["#2f6fed", "#e8802b", "#8b5cf6", "#0e9fb8", "#a8860b", "#1fa37a", "#d6455d", "#7b8798"];
const DASHES = ["solid", "dash", "dot", "dashdot", "longdash", "longdashdot"];
const colour = (index) => COLOURS[index % COLOURS.length];
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

// Children are appended as nodes or as text, never as markup.
function make(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Plotly reads a few tags in its labels, so a name must not look like one.
const asText = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function short(value) {
  if (typeof value !== "number") return value ?? "–";
  if (value && (Math.abs(value) < 1e-3 || Math.abs(value) >= 1e15)) return Number(value.toPrecision(3)).toExponential();
  return value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 }).replace("K", "k");
}

function duration(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return `${(seconds / 3600).toFixed(1)} h`;
}

const percent = (share) => `${Math.round(100 * share)}%`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const swatch = (fill, opacity = 1) => make("span", { class: "swatch", style: `background:${fill};opacity:${opacity}` });

// Series: a curve of one run, with a label and a look.

// In a comparison, a colour is a run, and its dashes tell its lines apart. For one run, a colour is a label.
function lookOf(run, place) {
  if (isComparison) return { color: colour(runs.indexOf(run)), dash: DASHES[place % DASHES.length] };
  return { color: colour(place), dash: DASHES[Math.floor(place / COLOURS.length) % DASHES.length] };
}

function seriesOf(run, name, label, place = 0) {
  if (!Object.hasOwn(run.curves, name)) return [];
  return [{ ...run.curves[name], run, label, look: lookOf(run, place) }];
}

// Charts.

function tracesOf({ x, y, std, label, look }) {
  const line = {
    x,
    y,
    name: asText(label),
    mode: x.length <= 12 ? "lines+markers" : "lines",
    line: { ...look, width: 1.5, simplify: false },
    marker: { size: 5 },
    hovertemplate: "%{y:.6~g} at step %{x:,.0f}<extra>%{fullData.name}</extra>",
  };
  if (!std) return [line];
  const edge = (sign) => ({ x, y: y.map((value, index) => value + sign * std[index]), mode: "lines", line: { width: 0 }, hoverinfo: "skip" });
  return [edge(-1), { ...edge(1), fill: "tonexty", fillcolor: `${look.color}24` }, line];
}

const areShares = (title, series) =>
  /win.rate|touch_rate|goal_rate|shares/.test(title) && series.every(({ y }) => y.every((value) => value >= 0 && value <= 1));

function valueAxis(title, series) {
  const values = series.flatMap((each) => each.y);
  const low = Math.min(...values);
  const high = Math.max(...values);
  const axis = { exponentformat: Math.max(-low, high) >= 1000 ? "B" : "e", minexponent: Math.max(-low, high) >= 1000 ? 3 : 4 };
  if (areShares(title, series)) return { range: [-0.03, 1.03], tickformat: ".0%" };
  if (low === high && !series.some((each) => each.std)) {
    const size = Math.abs(high) || 1; // a flat line is shown with 0 in view
    return { ...axis, range: high < 0 ? [-1.5 * size, 0] : [-0.03 * size, 1.5 * size] };
  }
  return axis;
}

function layoutOf(title, series, valueLabel) {
  const axis = { gridcolor: themed("--line"), zerolinecolor: themed("--line"), automargin: true, zeroline: false };
  const lastStep = Math.max(...series.map((each) => each.x.at(-1)));
  const marks = [...new Set(series.map((each) => each.run))].flatMap((run) =>
    run.changes.map(({ steps }) => ({
      type: "line",
      x0: steps,
      x1: steps,
      yref: "paper",
      y0: 0,
      y1: 1,
      line: { color: isComparison ? colour(runs.indexOf(run)) : themed("--soft"), width: 1, dash: "dot" },
    })),
  );
  const firstStep = Math.min(...series.map((each) => each.x[0]));
  const from = firstStep > lastStep / 4 && firstStep < lastStep ? firstStep : 0; // an import begins far from 0
  const margin = 0.02 * (lastStep - from) || 1;
  return {
    height: 210,
    margin: { l: 10, r: 10, t: 8, b: 10 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: "system-ui, sans-serif", size: 11, color: themed("--soft") },
    showlegend: false,
    hovermode: "x",
    hoverdistance: 12, // pixels; a run that has no point near the pointer shows no value
    hoverlabel: { namelength: -1 },
    shapes: marks,
    xaxis: { ...axis, title: { text: "steps", standoff: 4 }, exponentformat: "B", range: [from - margin, lastStep + margin] },
    yaxis: { ...axis, ...valueAxis(title, series), title: { text: valueLabel, standoff: 6 } },
  };
}

function legendKey({ label, look, y }, format) {
  const line = make("span", { class: `line ${look.dash}`, style: `color:${look.color}` });
  return make("span", { class: "key" }, line, `${label} ${format(y.at(-1))}`);
}

const undrawn = [];

// Plotly needs a chart's size, so it is drawn by `drawCharts`, once it is on the page.
function chart(title, series, { valueLabel = "", note = "" } = {}) {
  const plot = make("div", { class: "plot", role: "img", "aria-label": title });
  const config = { displayModeBar: false, responsive: true, doubleClick: "reset", showTips: false };
  undrawn.push(() => Plotly.newPlot(plot, series.flatMap(tracesOf), layoutOf(title, series, valueLabel), config));
  const format = areShares(title, series) ? percent : short;
  const legend = make("div", { class: "soft" }, ...series.map((each) => legendKey(each, format)));
  return make("div", { class: "card" }, make("h3", {}, title), plot, legend, make("div", { class: "soft" }, note));
}

function drawCharts() {
  for (const draw of undrawn.splice(0)) draw();
}

// Choosing the charts. Each takes its metrics out of `unshown`, so that none is shown twice.

const unshown = new Set(runs.flatMap((run) => Object.keys(run.curves)));
for (const name of ["steps", "iteration"]) unshown.delete(name);

function take(pattern) {
  const taken = [...unshown].filter((name) => pattern.test(name));
  for (const name of taken) unshown.delete(name);
  return taken;
}

const acrossRuns = (name) => runs.flatMap((run) => seriesOf(run, name, isComparison ? run.name : ""));
const oneEach = (pattern) => take(pattern).map((name) => chart(name, acrossRuns(name)));
const titleFor = (title, run) => (isComparison ? `${title}: ${run.name}` : title);

// An opponent has the same look in every chart. The first look is the bot's.
const OPPONENT_METRIC = /^league\/(win_rate|rating_of)\//;
const opponents = [...new Set([...unshown].filter((name) => OPPONENT_METRIC.test(name)).map((name) => name.replace(OPPONENT_METRIC, "")))];

function together(title, pattern, placeOf = (label, index) => index) {
  const taken = take(pattern);
  return runs.flatMap((run) => {
    const series = taken.flatMap((name, index) => {
      const label = name.replace(pattern, "");
      return seriesOf(run, name, label, placeOf(label, index));
    });
    return series.length ? [chart(titleFor(title, run), series)] : [];
  });
}

function ratingCharts() {
  if (!take(/^league\/rating$/).length) return [];
  const yardsticks = take(/^league\/rating_of\//);
  const labels = {
    valueLabel: "rating",
    note: "The anchor stands at 0, and higher is stronger. A band is one standard deviation of the estimate.",
  };
  const withYardsticks = runs.flatMap((run) => {
    const bot = seriesOf(run, "league/rating", run.name);
    if (!bot.length) return [];
    const others = yardsticks.flatMap((name) => {
      const label = name.replace(OPPONENT_METRIC, "");
      return seriesOf(run, name, label, 1 + opponents.indexOf(label));
    });
    const anchor = run.anchor === null ? [] : [{
      x: bot[0].x,
      y: bot[0].x.map(() => 0),
      run,
      label: `${run.anchor} (the anchor)`,
      look: lookOf(run, 1 + (opponents.includes(run.anchor) ? opponents.indexOf(run.anchor) : opponents.length)),
    }];
    return [chart(titleFor("league/rating", run), [...bot, ...others, ...anchor], labels)];
  });
  return isComparison ? [chart("league/rating", acrossRuns("league/rating"), labels), ...withYardsticks] : withYardsticks;
}

// Tables.

const card = (...children) => make("div", { class: "card wide" }, ...children);

function summary() {
  const labels = ["steps", "iterations", "time", "steps/s", "return", "rating"];
  const rows = runs.map((run, index) => {
    const latest = ["episode_return", "league/rating"].map((name) => short(run.curves[name]?.y.at(-1)));
    const time = duration(sum(Object.values(run.seconds)));
    const figures = [short(run.steps), run.iterations.toLocaleString("en"), time, short(run.speed), ...latest];
    const cells = figures.map((figure, place) => make("td", { "data-label": labels[place] }, figure));
    return make("tr", {}, make("td", { class: "left" }, swatch(colour(index)), run.name), ...cells);
  });
  const header = make("tr", {}, make("th", { class: "left" }, "run"), ...labels.map((label) => make("th", {}, label)));
  return card(make("table", { id: "summary" }, header, ...rows));
}

function crossCell(record) {
  if (!record) return make("td");
  const [wins, draws] = record;
  const games = sum(record);
  const rate = (wins + draws / 2) / games;
  const strength = Math.abs(rate - 0.5) * 1.3 * Math.min(games / 20, 1) + 0.06;
  const style = `background:rgba(${rate >= 0.5 ? "31,163,122" : "214,69,93"},${strength})`;
  const title = `${record.join("-")} (wins-draws-losses)`;
  return make("td", { style, title }, percent(rate), make("div", { class: "soft" }, `of ${short(games)}`));
}

function crossTable({ name, league }) {
  const header = make("tr", {}, make("th"), ...league.columns.map((column) => make("th", {}, short(column))));
  const rows = league.rows.map((label, index) => make("tr", {}, make("th", {}, short(label)), ...league.cells[index].map(crossCell)));
  const note = "The row's win rate against the column, in the training games that led up to the row's snapshot. A draw counts half.";
  return card(make("h3", {}, name), make("table", { class: "cross" }, header, ...rows), make("div", { class: "soft" }, note));
}

// A bar for each opponent: the run's share of the goals, with its interval.
function ladder(run) {
  const rows = run.ladder.map((rung) => {
    const [low, high] = rung.intervals.goal_share;
    const share = make("div", { style: `width:${100 * rung.goal_share}%;background:${colour(runs.indexOf(run))}` });
    const interval = make("div", { class: "interval", style: `left:${100 * low}%;width:${100 * (high - low)}%` });
    const verdict = low > 0.5 ? "above it" : high < 0.5 ? "below it" : "level, or too few matches";
    const detail = `${verdict}: won ${rung.wins} and lost ${rung.losses} of ${rung.matches}, ${rung.teams}, at ${short(rung.steps)} steps`;
    const cells = [make("td", { class: "rung" }, make("div", { class: "bar" }, share, interval)), make("td", {}, percent(rung.goal_share))];
    return make("tr", {}, make("th", { class: "left" }, rung.opponent), ...cells, make("td", { class: "left soft" }, detail));
  });
  const note = "Its share of the goals in five-minute matches, with a 95% interval.";
  return card(make("h3", {}, run.name), make("table", { class: "ladder" }, ...rows), make("div", { class: "soft" }, note));
}

// Its parts are shades of the run's colour.
function timeBar(run) {
  const fill = colour(runs.indexOf(run));
  const total = sum(Object.values(run.seconds));
  const spent = Object.entries(run.seconds).filter(([, seconds]) => seconds > 0).sort(([, a], [, b]) => b - a);
  const shade = (index) => Math.max(0.62 ** index, 0.12);
  const bar = spent.map(([, seconds], index) => make("div", { style: `flex:${seconds / total};background:${fill};opacity:${shade(index)}` }));
  const keys = spent.map(([phase, seconds], index) =>
    make("span", { class: "key" }, swatch(fill, shade(index)), `${phase} ${percent(seconds / total)} (${duration(seconds)})`),
  );
  return card(make("h3", {}, run.name), make("div", { class: "bar" }, ...bar), make("div", { class: "soft" }, ...keys));
}

function changeList({ name, changes }) {
  const rows = changes.map((each) => make("tr", {}, make("th", {}, `at ${short(each.steps)}`), make("td", { class: "left" }, each.changes.join("\n"))));
  return card(make("h3", {}, name), make("table", { class: "changes" }, ...rows));
}

// The page.

function section(title, nodes, kind = "grid") {
  if (nodes.length) document.body.append(make("h2", {}, title), make("div", { class: kind }, ...nodes));
}

document.title = runs.map((run) => run.name).join(", ");
const hint = "Point at a line for its value and step. Drag across a chart to zoom, and double-click to go back.";
document.body.append(make("h1", {}, isComparison ? `${runs.length} runs` : runs[0].name), summary(), make("div", { class: "soft" }, hint));
section("The ladder", runs.filter((run) => run.ladder.length).map(ladder), "");
section("Is it getting better?", [
  ...ratingCharts(),
  ...together("win rate in training", /^league\/win_rate\//, (label) => 1 + opponents.indexOf(label)),
  ...oneEach(/^eval\/(.*\/win_rate|return)$/),
  ...oneEach(/(^|\/)(episode_return|unperturbed_fitness)$/),
  ...together("reward shares", /^game\/reward_share\//),
  ...oneEach(/^game\/(?!reward\/)/),
]);
section("The league's cross-table", runs.filter((run) => run.league).map(crossTable), "");
section("Where the time went", runs.filter((run) => sum(Object.values(run.seconds))).map(timeBar), "");
section("Changes, dotted in the charts", runs.filter((run) => run.changes.length).map(changeList), "");
section("Learning", [
  ...oneEach(/(^|\/)(steps_per_second|episode_length|kl|clip_fraction|entropy|explained_variance|value_loss|actor_lr)$/),
  ...oneEach(/(^|\/)(teacher_kl|fitness|sigma|novelty|novelty_weight|gene_diversity)$/),
  ...together("fitness by gene", /gene_fitness\//),
]);
const rest = make("details", {}, make("summary", {}, `All other metrics (${unshown.size})`));
function unfold() {
  rest.append(make("div", { class: "grid" }, ...oneEach(/./)));
  drawCharts();
}
rest.addEventListener("toggle", unfold, { once: true });
document.body.append(rest);
drawCharts();
