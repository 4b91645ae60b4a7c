"use strict";
const { runs } = JSON.parse(document.getElementById("data").textContent);
const isComparison = runs.length > 1;
const COLOURS = ["#2f6fed", "#e8802b", "#8b5cf6", "#0e9fb8", "#a8860b", "#1fa37a", "#d6455d", "#7b8798", "#e560c4", "#7fb81f", "#96562f"];

// Past the list, each hue is a golden angle from the last, so that none comes twice.
const colour = (index) => COLOURS[index] ?? `hsl(${Math.round((index * 137.508) % 360)}, 55%, ${[66, 38, 52][index % 3]}%)`;
const colourOf = (run) => colour(runs.indexOf(run));

// Children are appended as nodes or as text, never as markup.
function make(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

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

/* include report_chart.js */

// Choosing the charts. Each takes its metrics out of `unshown`, so that none is shown twice.

const unshown = new Set(runs.flatMap((run) => Object.keys(run.curves)));
for (const name of ["steps", "iteration"]) unshown.delete(name);

function take(pattern) {
  const taken = [...unshown].filter((name) => pattern.test(name));
  for (const name of taken) unshown.delete(name);
  return taken;
}

// A series is a curve of one run, with a label and a colour.
function seriesOf(run, name, label, color) {
  return Object.hasOwn(run.curves, name) ? [{ ...run.curves[name], run, label, color }] : [];
}

// Numbers compare only within one game, and ratings only with the same anchors.
const isRating = (name) => /^league\/rating/.test(name);
const anchorsOf = (run) => (run.anchors.length ? `anchor ${run.anchors.join(", then ")}` : "an unknown anchor");
const scaleOf = (run, name) => [run.game, isRating(name) ? anchorsOf(run) : ""];

// A line for each run. Only runs whose numbers compare share a chart.
function acrossRuns(name, options) {
  const series = runs.flatMap((run) => seriesOf(run, name, isComparison ? run.name : "", colourOf(run)));
  const groups = new Map();
  for (const each of series) {
    const scale = JSON.stringify(scaleOf(each.run, name));
    groups.set(scale, [...(groups.get(scale) ?? []), each]);
  }
  return [...groups.values()].map((group) => {
    const differsIn = (part, place) => series.some(({ run }) => scaleOf(run, name)[place] !== part);
    const scale = scaleOf(group[0].run, name).filter(differsIn).join(", ");
    return chart(scale ? `${name}: ${scale}` : name, group, options);
  });
}

const oneEach = (pattern) => take(pattern).flatMap((name) => acrossRuns(name));

// An opponent has the same colour in every chart, which no run has.
const OPPONENT_METRIC = /^league\/(win_rate|rating_of)\//;
const opponents = [...new Set([...unshown].filter((name) => OPPONENT_METRIC.test(name)).map((name) => name.replace(OPPONENT_METRIC, "")))];
const opponentColour = (label) => colour(runs.length + opponents.indexOf(label));

// One run's related metrics share a chart. In a comparison, each has its own, with a line for each run.
function together(title, pattern, colourFor = (label, index) => colour(index)) {
  if (isComparison) return oneEach(pattern);
  const series = take(pattern).flatMap((name, index) => {
    const label = name.replace(pattern, "");
    return seriesOf(runs[0], name, label, colourFor(label, index));
  });
  return series.length ? [chart(title, series)] : [];
}

function opponentLabel(run, name) {
  if (name === run.anchors.at(-1)) return `${name} (the anchor${run.anchors.length > 1 ? " now" : ""})`;
  return run.anchors.includes(name) ? `${name} (an earlier anchor)` : name;
}

function ratingCharts() {
  if (!take(/^league\/rating$/).length) return [];
  const yardsticks = take(/^league\/rating_of\//);
  const note = "The anchor stands at 0, and higher is stronger. A band is one standard deviation of the estimate.";
  const withYardsticks = runs.flatMap((run) => {
    const bot = seriesOf(run, "league/rating", run.name, colourOf(run));
    if (!bot.length) return [];
    const others = yardsticks.flatMap((name) => {
      const opponent = name.replace(OPPONENT_METRIC, "");
      return seriesOf(run, name, opponentLabel(run, opponent), opponentColour(opponent));
    });
    const title = isComparison ? `league/rating: ${run.name}` : "league/rating";
    const shift = run.anchors.length > 1 ? " All ratings shift where the anchor changes." : "";
    return [chart(title, [...bot, ...others], { valueLabel: "rating", note: note + shift })];
  });
  if (withYardsticks.length === 1) return withYardsticks;
  return [...acrossRuns("league/rating", { valueLabel: "rating", note }), ...withYardsticks];
}

// Tables.

const card = (...children) => make("div", { class: "card wide" }, ...children);

function summary() {
  const labels = ["steps", "iterations", "time", "steps/s", "return", "rating"];
  const hasSeveralGames = runs.some((run) => run.game !== runs[0].game);
  const rows = runs.map((run) => {
    const latest = ["episode_return", "league/rating"].map((name) => short(run.curves[name]?.y.at(-1)));
    const time = duration(sum(Object.values(run.seconds)));
    const figures = [short(run.steps), run.iterations.toLocaleString("en"), time, short(run.speed), ...latest];
    const cells = figures.map((figure, place) => make("td", { "data-label": labels[place] }, figure));
    const game = hasSeveralGames ? make("span", { class: "soft" }, `  ${run.game}`) : "";
    const name = make("span", { class: "key" }, swatch(colourOf(run)), make("span", {}, run.name, game));
    return make("tr", {}, make("td", { class: "left" }, name), ...cells);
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
    const share = make("div", { style: `width:${100 * rung.goal_share}%;background:${colourOf(run)}` });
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
  const fill = colourOf(run);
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
const hint = "Point at a chart for its values. Drag to zoom, and double-click to go back. Click a name under a chart to hide its line.";
document.body.append(make("h1", {}, isComparison ? `${runs.length} runs` : runs[0].name), summary(), make("div", { class: "soft" }, hint));
if (runs.some((run) => Object.values(run.curves).some((curve) => curve.trend))) {
  document.body.append(make("label", { class: "soft options" }, noiseBox, "Show the single iterations behind each smoothed line"));
}
section("The ladder", runs.filter((run) => run.ladder.length).map(ladder), "");
section("Is it getting better?", [
  ...ratingCharts(),
  ...together("win rate in training", /^league\/win_rate\//, opponentColour),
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
