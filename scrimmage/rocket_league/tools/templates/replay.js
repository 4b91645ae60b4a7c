"use strict";
const byId = (id) => document.getElementById(id);
const { names, pads, episodes } = JSON.parse(byId("data").textContent);
const TEAMS = [{ name: "blue", colour: "#3d8bff", light: "#a8ccff" }, { name: "orange", colour: "#ff8a30", light: "#ffc597" }];
const [SIDE, BACK, CORNER, GOAL_WIDTH, GOAL_DEPTH, BALL_RADIUS] = [4096, 5120, 1152, 893, 880, 92];
const TICKS_PER_SECOND = 120, HOLD_TICKS = 180, ENLARGED = 1.7;
const STEP_TICKS = 120, FINE_STEP_TICKS = 8;
const canvas = byId("field"), pen = canvas.getContext("2d");
let number = 0, tick = 0, isPlaying = true, lastTime = null;

// The players change sides between episodes.
const nameOf = (episode, team) => names[team === episode.home ? 0 : 1];
const outcomeOf = (episode) => (TEAMS[episode.winner] ? `${nameOf(episode, episode.winner)} scores` : "no goal");

function paint(shape, fill, stroke, width = 18) {
  pen.beginPath();
  shape();
  if (fill) { pen.fillStyle = fill; pen.fill(); }
  if (stroke) { pen.strokeStyle = stroke; pen.lineWidth = width; pen.stroke(); }
}
const circle = (x, y, radius) => () => pen.arc(x, y, radius, 0, 2 * Math.PI);
const polygon = (points) => () => { points.forEach((point) => pen.lineTo(...point)); pen.closePath(); };

function drawField(emptyPads) {
  TEAMS.forEach(({ colour }, team) => {
    const end = team ? 1 : -1, edge = [[SIDE, 0], [SIDE, end * (BACK - CORNER)], [SIDE - CORNER, end * BACK]];
    paint(polygon([...edge, ...edge.map(([x, y]) => [-x, y]).reverse()]), team ? "#2d2a27" : "#1c2a3a", "#66758a");
    paint(() => pen.rect(-GOAL_WIDTH, end * BACK, 2 * GOAL_WIDTH, end * GOAL_DEPTH), `${colour}44`, colour);
  });
  paint(circle(0, 0, 1000), null, "#66758a");
  pads.forEach(([x, y, isBig], pad) => paint(circle(x, y, isBig ? 130 : 55), emptyPads.includes(pad) ? "#ffffff18" : "#e9c046cc"));
}

function drawCar([x, y, z, heading, , isBoosting, isDemolished], team) {
  if (isDemolished) return;
  pen.save();
  pen.translate(x, y);
  pen.rotate((heading * Math.PI) / 180);
  pen.scale(...Array(2).fill(ENLARGED * (1 + z / 2500)));
  if (isBoosting) paint(polygon([[-60, 26], [-190, 0], [-60, -26]]), "#ffd75e");
  paint(polygon([[-60, 42], [40, 42], [78, 0], [40, -42], [-60, -42]]), TEAMS[team].colour, "#fff", 7);
  pen.restore();
}

// It is drawn upright, above the car, and as large as the page's text however small the field is.
function drawName([x, y, , , , , isDemolished], name, team) {
  if (isDemolished) return;
  const { x: left, y: top } = pen.getTransform().transformPoint({ x, y });
  const size = 12 * Math.max(canvas.width / canvas.clientWidth, canvas.height / canvas.clientHeight);
  pen.save();
  pen.resetTransform();
  pen.font = `600 ${size}px system-ui, sans-serif`;
  pen.textAlign = "center";
  pen.fillStyle = TEAMS[team].light;
  const half = pen.measureText(name).width / 2;
  pen.fillText(name, Math.min(Math.max(left, half), canvas.width - half), Math.max(top - 20 - size / 2, size));
  pen.restore();
}

// Between two recorded moments, places and headings glide, and the rest is as in the earlier one.
function between(before, after, share) {
  if (Math.hypot(after[0] - before[0], after[1] - before[1]) > 2500) return before;
  const change = (index) => (index === 3 ? ((after[3] - before[3] + 540) % 360) - 180 : after[index] - before[index]);
  return before.map((value, index) => (index < 4 ? value + change(index) * share : value));
}

function draw() {
  const episode = episodes[number], { ticks } = episode, end = ticks.at(-1), now = Math.min(tick, end);
  const frame = ticks.findLastIndex((each) => each <= now), next = Math.min(frame + 1, ticks.length - 1);
  const share = next > frame ? (now - ticks[frame]) / (ticks[next] - ticks[frame]) : 0;
  const scale = canvas.width / (2 * (BACK + GOAL_DEPTH) + 400);
  pen.resetTransform();
  pen.clearRect(0, 0, canvas.width, canvas.height);
  pen.setTransform(0, -scale, scale, 0, canvas.width / 2, canvas.height / 2); // blue defends the left goal
  drawField(episode.empty_pads[frame]);
  const trail = episode.ball.slice(Math.max(frame - 15, 0), frame + 1), [x, y, z] = between(episode.ball[frame], episode.ball[next], share);
  paint(() => [...trail, [x, y]].forEach(([a, b]) => pen.lineTo(a, b)), null, "#ffffff38", 40);
  const cars = episode.cars[frame].map((car, index) => between(car, episode.cars[next][index], share));
  episode.teams.forEach((team, index) => drawCar(cars[index], team));
  episode.teams.forEach((team, index) => drawName(cars[index], nameOf(episode, team), team));
  paint(circle(x, y, BALL_RADIUS * ENLARGED * (1 + z / 2500)), "#f4f6fa", "#11161d");

  const ended = episodes.slice(0, number + (tick >= end)).filter(({ winner }) => winner >= 0);
  const homeGoals = ended.filter(({ winner, home }) => winner === home).length;
  byId("score").textContent = `${homeGoals} : ${ended.length - homeGoals}`;
  byId("banner").textContent = tick >= end ? outcomeOf(episode) : "";
  byId("clock").textContent = `${(now / TICKS_PER_SECOND).toFixed(1)} / ${(end / TICKS_PER_SECOND).toFixed(1)} s`;
  byId("scrub").value = now;
  episode.cars[frame].forEach((car, index) => {
    const [meter, label] = byId("boosts").children[index].children;
    meter.value = label.textContent = car[4];
  });
}

function show(chosen) {
  [number, tick] = [chosen, 0];
  const { home, teams, ticks } = episodes[number];
  ["home", "away"].forEach((id, side) => {
    byId(id).textContent = names[side];
    byId(id).style.color = `var(--${TEAMS[side ? 1 - home : home].name})`;
  });
  byId("boosts").replaceChildren(...teams.map((team) => {
    const label = document.createElement("label"), meter = document.createElement("progress");
    meter.max = 100;
    meter.style.accentColor = TEAMS[team].colour;
    label.append(`${nameOf(episodes[number], team)}: boost `, meter, document.createElement("span"));
    return label;
  }));
  byId("scrub").max = ticks.at(-1);
  byId("episode").value = number;
  draw();
}

function setPlaying(value) {
  if (value && number === episodes.length - 1 && tick >= episodes[number].ticks.at(-1)) show(0);
  isPlaying = value;
  byId("play").textContent = isPlaying ? "Pause" : "Play";
}

function advance(time) {
  if (isPlaying) {
    tick += Math.min((time - (lastTime ?? time)) / 1000, 0.25) * TICKS_PER_SECOND * byId("speed").value;
    if (tick < episodes[number].ticks.at(-1) + HOLD_TICKS) draw();
    else if (number + 1 < episodes.length) show(number + 1);
    else setPlaying(false);
  }
  lastTime = time;
  requestAnimationFrame(advance);
}

function goTo(wanted) {
  setPlaying(false);
  tick = Math.min(Math.max(wanted, 0), episodes[number].ticks.at(-1));
  draw();
}

episodes.forEach((episode, index) => byId("episode").add(new Option(`${index + 1}: ${outcomeOf(episode)}`, index)));
byId("play").onclick = () => setPlaying(!isPlaying);
byId("episode").onchange = () => show(Number(byId("episode").value));
byId("scrub").oninput = () => goTo(Number(byId("scrub").value));
// These keys mean the same whichever control has the focus.
document.onkeydown = (event) => {
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.code];
  if (event.altKey || event.ctrlKey || event.metaKey || (event.code !== "Space" && !direction)) return;
  event.preventDefault();
  const now = Math.min(tick, episodes[number].ticks.at(-1));
  if (direction) goTo(now + direction * (event.shiftKey ? FINE_STEP_TICKS : STEP_TICKS));
  else setPlaying(!isPlaying);
};
document.onkeyup = (event) => event.code === "Space" && event.preventDefault(); // or the button would click too
window.onresize = draw;
document.title = names.join(" against ");
show(0);
requestAnimationFrame(advance);
