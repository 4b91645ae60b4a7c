/* include recording.js */
/* include view_above.js */
/* include view_3d.js */

const byId = (id) => document.getElementById(id);
const HOLD_TICKS = 180; // at the end, before the next recording
const LEAD_IN_TICKS = 5 * TICKS_PER_SECOND; // from a goal's mark
const KEY_STEP_TICKS = { coarse: TICKS_PER_SECOND, fine: 8 };
const MOST_CURVE_POINTS = 500;

// Text is always added as text, so no name can become markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function drawing(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
  made.append(...children);
  return made;
}

const minutes = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

// Plays a list of recordings in the elements of viewer.html, one after the other.
class Viewer {
  constructor(field) {
    this.above = new ViewAbove(byId("field"), field);
    this.in3D = View3D.isPossible(byId("scene")) ? new View3D(byId("scene"), field) : null;
    this.beforeNext = () => false; // called at the end of a recording; true if it has shown something else
    byId("play").onclick = () => this.setPlaying(!this.isPlaying);
    byId("scrub").oninput = () => this.goTo(Number(byId("scrub").value));
    byId("episode").onchange = () => this.show(Number(byId("episode").value));
    byId("camera").onchange = byId("faces-ball").onchange = () => this.draw();
    new ResizeObserver(() => this.draw()).observe(byId("field").parentElement);
    document.addEventListener("keydown", (event) => this.onKey(event));
    // Without this, Space would also click the button that has the focus.
    document.addEventListener("keyup", (event) => this.isInView() && event.code === "Space" && event.preventDefault());
    requestAnimationFrame((time) => this.advance(time));
  }

  // `playlist` has a `title` and a `packed` recording for each entry. The first name is that of each one's home team.
  load(names, playlist, first = 0) {
    Object.assign(this, { names, playlist });
    byId("episode").replaceChildren(...playlist.map(({ title }, index) => new Option(title, index)));
    this.show(first);
    this.setPlaying(true);
  }

  nameOf(team) {
    return this.names[team === this.recording.home ? 0 : 1];
  }

  show(number) {
    Object.assign(this, { number, tick: 0, recording: new Recording(this.playlist[number].packed) });
    const { home, end, isMatch } = this.recording;
    this.sides = [home, 1 - home]; // the players change colours, and keep their places on the page
    ["home", "away"].forEach((id, side) => {
      byId(id).title = byId(id).textContent = this.names[side];
      byId(id).style.color = `var(--${TEAMS[this.sides[side]].name})`;
    });
    byId("scrub").max = end;
    byId("episode").value = number;
    byId("match-clock").hidden = !isMatch;
    this.listCars();
    this.listCameras();
    this.markGoals();
    this.drawValues();
    this.draw();
  }

  listCars() {
    this.meters = this.recording.teams.map((team, car) => {
      const [badge, bar, amount] = [element("b", {}, car + 1), element("progress", { max: 100 }), element("span")];
      badge.style.background = bar.style.accentColor = TEAMS[team].colour;
      const title = `The boost of car ${car + 1}, of ${this.nameOf(team)}`;
      return { team, bar, amount, label: element("label", { title }, badge, bar, amount) };
    });
    const labelsOf = (team) => this.meters.filter((meter) => meter.team === team).map(({ label }) => label);
    byId("boosts").replaceChildren(...this.sides.map((team) => element("div", {}, ...labelsOf(team))));
  }

  // A camera goes by its player, and so stays with that player when the colours change.
  listCameras() {
    const chosen = byId("camera").value;
    const { teams } = this.recording;
    const behind = this.sides.flatMap((team, side) => {
      const cars = [...teams.keys()].filter((car) => teams[car] === team);
      return cars.map((car, mate) => Object.assign(new Option(`behind ${car + 1}: ${this.nameOf(team)}`, `${side}-${mate}`), { car }));
    });
    const above = new Option(this.in3D ? "from above" : "from above (3D needs WebGL)", "above");
    const options = this.in3D ? [new Option("on the ball", "ball"), ...behind, above] : [above];
    byId("camera").replaceChildren(...options);
    byId("camera").selectedIndex = Math.max(options.findIndex(({ value }) => value === chosen), 0);
  }

  markGoals() {
    const { goals, end } = this.recording;
    byId("goals").replaceChildren(...goals.map(({ tick, team }) => {
      const title = `${this.nameOf(team)} scores, at ${minutes(tick / TICKS_PER_SECOND)}`;
      const mark = element("button", { title, ariaLabel: title });
      Object.assign(mark.style, { left: `${(100 * tick) / end}%`, background: TEAMS[team].colour });
      mark.onclick = () => {
        this.goTo(Math.max(tick - LEAD_IN_TICKS, this.recording.rallyAround(this.recording.frameAt(tick))[0]));
        this.setPlaying(true);
      };
      return mark;
    }));
  }

  // Two bots have different rewards, so each curve has its own scale. The line in the middle is 0.
  drawValues() {
    const { recording } = this;
    const size = Math.ceil(recording.ticks.length / MOST_CURVE_POINTS);
    const curves = this.sides.flatMap((team) => {
      const known = [...recording.ticks.keys()].filter((frame) => Number.isFinite(recording.number("value", frame, team)));
      const points = known.filter((_, index) => index % size === 0).map((first, index) => {
        const values = known.slice(index * size, (index + 1) * size).map((frame) => recording.number("value", frame, team));
        return [recording.ticks[first] / (recording.end || 1), values.reduce((sum, value) => sum + value) / values.length];
      });
      const largest = Math.max(...points.map(([, value]) => Math.abs(value))) || 1;
      const line = points.map(([x, value]) => `${x},${-value / largest}`).join(" ");
      return points.length ? [drawing("polyline", { points: line, stroke: TEAMS[team].colour })] : [];
    });
    byId("values").toggleAttribute("hidden", !curves.length);
    byId("values").replaceChildren(drawing("path", { d: "M0 0H1", stroke: "var(--line)" }), ...curves);
  }

  draw() {
    if (!this.recording || !this.isInView()) return;
    const { recording } = this;
    const tick = Math.min(this.tick, recording.end);
    const moment = recording.moment(tick);
    const camera = byId("camera").selectedOptions[0];
    byId("scene").hidden = camera.value === "above";
    byId("field").hidden = camera.value !== "above";
    byId("faces-ball-label").hidden = camera.car === undefined;
    this.writeNumbers(tick, moment); // first, since the picture has the room that these leave
    if (camera.value === "above") this.above.draw(recording, moment);
    else this.in3D.draw(recording, tick, moment, camera.car ?? null, byId("faces-ball").checked);
  }

  writeNumbers(tick, { frame, ball, cars }) {
    const { recording } = this;
    const score = recording.scoreAt(tick);
    const goal = recording.goals.find((each) => each.tick <= tick && tick < each.tick + HOLD_TICKS);
    const clock = recording.number("clock", frame);
    byId("score").textContent = this.sides.map((team) => score[team]).join(" : ");
    byId("banner").textContent = goal ? `${this.nameOf(goal.team)} scores` : "";
    byId("match-clock").textContent = clock < 0 ? `+${minutes(-clock - 1)}` : minutes(clock);
    byId("height").textContent = Math.round(ball[2]);
    byId("clock").textContent = [tick, recording.end].map((each) => minutes(each / TICKS_PER_SECOND)).join(" / ");
    byId("scrub").value = tick;
    cars.forEach(({ boost, wreckSeconds }, car) => {
      const { bar, amount } = this.meters[car];
      bar.value = boost;
      bar.hidden = wreckSeconds !== null;
      amount.textContent = wreckSeconds === null ? boost : "demolished";
    });
    byId("estimates").replaceChildren(...this.sides.flatMap((team) => {
      const value = recording.number("value", frame, team);
      const title = `What the critic of ${this.nameOf(team)} expects from here, in its own rewards`;
      const style = `color: var(--${TEAMS[team].name}); min-width: 11ch`;
      return Number.isFinite(value) ? [element("span", { title, style }, `value ${value.toFixed(2)}`)] : [];
    }));
  }

  isInView() {
    return byId("viewer").clientWidth > 0;
  }

  setPlaying(isPlaying) {
    if (isPlaying && this.number === this.playlist.length - 1 && this.tick >= this.recording.end) this.show(0);
    this.isPlaying = isPlaying;
    byId("play").textContent = isPlaying ? "Pause" : "Play";
  }

  goTo(tick) {
    this.setPlaying(false);
    this.tick = Math.min(Math.max(tick, 0), this.recording.end);
    this.draw();
  }

  advance(time) {
    const seconds = Math.min((time - (this.lastTime ?? time)) / 1000, 0.25);
    this.lastTime = time;
    requestAnimationFrame((next) => this.advance(next));
    if (!this.isPlaying || !this.isInView()) return;
    this.tick += seconds * TICKS_PER_SECOND * byId("speed").value;
    if (this.tick < this.recording.end + HOLD_TICKS) this.draw();
    else if (this.beforeNext()) return;
    else if (this.number + 1 < this.playlist.length) this.show(this.number + 1);
    else this.setPlaying(false);
  }

  // These keys mean the same whichever control has the focus.
  onKey(event) {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.code];
    const isOurs = direction || event.code === "Space" || event.code === "KeyC";
    if (!isOurs || !this.isInView() || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    if (direction) {
      this.goTo(Math.min(this.tick, this.recording.end) + direction * KEY_STEP_TICKS[event.shiftKey ? "fine" : "coarse"]);
    } else if (event.repeat) {
      return; // a key that is held counts once
    } else if (event.code === "Space") {
      this.setPlaying(!this.isPlaying);
    } else {
      byId("camera").selectedIndex = (byId("camera").selectedIndex + 1) % byId("camera").length;
      this.draw();
    }
  }
}
