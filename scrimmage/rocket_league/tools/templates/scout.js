"use strict";
/* include viewer.js */

const { report, goals, kinds, field } = JSON.parse(byId("data").textContent);
const [player, opponent] = report.players;
const SIDES = [{ isOurs: true, verb: "scored", className: "ours" }, { isOurs: false, verb: "conceded", className: "theirs" }];
let viewer = null; // made at the first clip, so that the page opens quickly

const inWords = (name) => name.replaceAll("_", " ");
const percent = (share) => `${Math.round(100 * share)}%`;
const rounded = (value) => value?.toLocaleString("en", { maximumSignificantDigits: 3 }) ?? "none";
const goalsOf = (isOurs, kind) => goals.filter((goal) => goal.isOurs === isOurs && (!kind || goal.kind === kind));
const titleOf = (goal) => `${inWords(goal.kind)}, ${goal.isOurs ? "scored" : "conceded"} in match ${goal.match}`;

function shareOf(ours, theirs, [low, high]) {
  if (!ours && !theirs) return "";
  const className = low > 0.5 ? "ours" : high < 0.5 ? "theirs" : "";
  const interval = element("span", { className: "soft" }, ` (${Math.round(100 * low)}\u00a0to\u00a0${Math.round(100 * high)})`);
  return element("span", {}, element("b", { className }, percent(ours / (ours + theirs))), interval);
}

// Each row is its heading and then its cells.
function table(headings, rows) {
  const head = element("tr", {}, ...headings.map((heading) => element("th", { scope: "col" }, heading)));
  const lines = rows.map(([heading, ...cells]) =>
    element("tr", {}, element("th", { scope: "row" }, heading), ...cells.map((cell) => element("td", {}, cell))));
  return element("table", {}, element("thead", {}, head), element("tbody", {}, ...lines));
}

function playClips(chosen, first = 0) {
  byId("clips").showModal();
  viewer ??= new Viewer(field);
  const playlist = chosen.map((goal, index) => ({ title: `${index + 1} of ${chosen.length}: ${titleOf(goal)}`, packed: goal.clip }));
  viewer.load(report.players, playlist, first);
}

function clipsButton(chosen, text, properties) {
  return element("button", { disabled: !chosen.length, onclick: () => playClips(chosen), ...properties }, text);
}

function showSummary() {
  const { matches, different_matches: different, teams, wins, draws, losses, goals_for: ours, goals_against: theirs } = report;
  document.title = byId("title").textContent = `${player} against ${opponent}`;
  const repeats = different < matches ? ` Only ${different} of the matches differ. --sample gives more.` : "";
  byId("summary").append(
    `${matches} ${matches === 1 ? "match" : "matches"} of ${teams}: ${wins} won, ${draws} drawn and ${losses} lost. Goals: ${ours} to ${theirs}`,
    ours + theirs ? ", a share of " : "", shareOf(ours, theirs, report.intervals.goal_share), `.${repeats}`);
}

function showKinds() {
  const most = Math.max(...Object.values(report.scored), ...Object.values(report.conceded), 1);
  const rows = Object.entries(kinds).map(([kind, meaning]) => {
    const counts = [report.scored[kind], report.conceded[kind]];
    const buttons = SIDES.map(({ isOurs, verb, className }, side) =>
      clipsButton(goalsOf(isOurs, kind), counts[side], { className, title: `${inWords(kind)}, ${verb}` }));
    const bars = SIDES.map(({ className }, side) => element("div", { className, style: `width: ${(100 * counts[side]) / most}%` }));
    const heading = element("div", {}, inWords(kind), element("div", { className: "soft" }, meaning));
    return [heading, ...buttons, element("span", {}, ...bars), shareOf(...counts, report.intervals.kinds[kind])];
  });
  byId("kinds").append(table(["kind", "scored", "conceded", "", "share"], rows));
  byId("kinds").querySelectorAll("tr > :nth-child(4)").forEach((cell) => (cell.className = "bars"));
}

function showKickoffs() {
  const rows = Object.entries(report.kickoffs).map(([place, { won, even, lost, interval }]) =>
    [inWords(place), won, even, lost, shareOf(won, lost, interval)]);
  byId("kickoffs").append(table([`${player} starts`, "won", "even", "lost", "share"], rows));
}

// `toPlace` gives a goal's x and y in the picture.
function map(label, viewBox, lines, chosen, toPlace, radius) {
  const dots = chosen.map((goal, index) => {
    const [cx, cy] = toPlace(goal);
    const dot = drawing("circle", { class: "goal", cx, cy, r: radius }, drawing("title", {}, titleOf(goal)));
    return Object.assign(dot, { onclick: () => playClips(chosen, index) });
  });
  return drawing("svg", { viewBox, role: "img", "aria-label": label }, drawing("path", { class: "lines", d: lines }), ...dots);
}

function showMaps() {
  const { SIDE_WALL, BACK_OF_NET, GOAL_POST, GOAL_HEIGHT } = field;
  const half = [[GOAL_POST, BACK_OF_NET], ...halfOutline(field), [GOAL_POST, -BACK_OF_NET]];
  const floor = `M${[...half, ...half.map(([x, y]) => [-x, -y])].join("L")}Z M${-SIDE_WALL} 0H${SIDE_WALL}`;
  const floorBox = [-SIDE_WALL - 200, -BACK_OF_NET - 50, 2 * SIDE_WALL + 400, 2 * BACK_OF_NET + 100];
  const mouth = `M${-GOAL_POST} 0V${-GOAL_HEIGHT}H${GOAL_POST}V0Z`;
  const mouthBox = [-2 * GOAL_POST, -GOAL_HEIGHT - 20, 4 * GOAL_POST, GOAL_HEIGHT + 40];
  byId("maps").replaceChildren(...SIDES.map(({ isOurs, verb, className }) => {
    const chosen = goalsOf(isOurs, byId("map-kind").value);
    const toTheRight = isOurs ? -1 : 1; // as the scorer sees the goal
    return element("div", { className: `card ${className}` },
      element("h3", {}, `${chosen.length} ${verb}`),
      element("div", { className: "soft" }, `The ball at the shot. ${player} defends the bottom.`),
      map(`shots ${verb}`, floorBox, floor, chosen, ({ shot: [x, y] }) => [-x, -y], 130),
      element("div", { className: "soft" }, "Where it went in, as the scorer sees the goal."),
      map(`entries ${verb}`, mouthBox, mouth, chosen, ({ entry: [x, , z] }) => [toTheRight * x, -z], 32));
  }));
}

function showStatistics() {
  const format = (name, value) => (name.startsWith("time_") ? percent(value) : rounded(value));
  const rowsOf = (key, label, write) => Object.keys(report[key]).map((name) =>
    [label(name), write(name, report[key][name]), write(name, report[`opponents_${key}`][name])]);
  const ofAMatch = (name) => ({ boost: "mean boost", time_in_air: "time in the air" })[name] ?? `${name} a match`;
  const yours = (name) => element("span", { className: "name" }, name, element("span", { className: "soft" }, " yours, for a car and a match"));
  const rows = [
    ...rowsOf("per_match", ofAMatch, format),
    ...rowsOf("habits", inWords, format),
    ...rowsOf("statistics", yours, (_, value) => rounded(value)),
  ];
  byId("statistics").append(table(["", player, opponent], rows));
}

function showWeaknesses() {
  const cards = report.weaknesses.map(({ kind, title, findings, advice, set }, index) => {
    const conceded = goalsOf(false, kind);
    return element("div", { className: "card" },
      element("h3", {}, `${index + 1}. ${title}`),
      ...findings.map(({ text }) => element("p", {}, `${player} ${text}.`)),
      element("p", {}, advice),
      element("code", { hidden: !set.length }, `--set ${set.join(" ")}`),
      clipsButton(conceded, "Watch the goals conceded", { hidden: !conceded.length }));
  });
  let note = "This advice is a first guess. The command scrimmage compare judges such a change by matches.";
  if (!cards.length) note = "No weakness is clear against this opponent. A stronger one, or more matches, may show one.";
  if (!report.is_enough_to_tell) note = `There is not enough to tell. That takes ${report.fewest_goals} goals, in matches that differ. Raise --matches.`;
  byId("weaknesses").append(...cards, element("p", {}, note));
}

byId("map-kind").append(new Option("all kinds", ""), ...Object.keys(kinds).map((kind) => new Option(inWords(kind), kind)));
byId("map-kind").onchange = showMaps;
byId("close").onclick = () => byId("clips").close();
[showSummary, showKinds, showKickoffs, showMaps, showStatistics, showWeaknesses].forEach((show) => show());
