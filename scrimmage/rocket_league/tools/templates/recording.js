// Reads a recording as replay_page.py packs it. Positions are the game's own: blue attacks +y, and +x is on its left.
const TICKS_PER_SECOND = 120;
const TEAMS = [{ name: "blue", colour: "#3d8bff" }, { name: "orange", colour: "#ff8a30" }];
const ARRAYS = { Int8: Int8Array, Uint8: Uint8Array, Int16: Int16Array, Int32: Int32Array, Float32: Float32Array };
const LONGEST_GLIDE = 1500; // a body that moves farther between two frames was put there

class Recording {
  constructor({ columns, ...facts }) {
    Object.assign(this, facts);
    this.columns = {};
    for (const [name, { kind, width, bytes }] of Object.entries(columns)) {
      const buffer = Uint8Array.from(atob(bytes), (character) => character.charCodeAt(0)).buffer;
      this.columns[name] = { width, values: new ARRAYS[kind](buffer) };
    }
    this.ticks = this.columns.tick.values;
    this.end = this.ticks.at(-1);
  }

  number(name, frame, index = 0) {
    const { width, values } = this.columns[name];
    return values[frame * width + index];
  }

  vector(name, frame, index = 0) {
    return [0, 1, 2].map((axis) => this.number(name, frame, 3 * index + axis));
  }

  // The last frame that is not after this tick.
  frameAt(tick) {
    let [low, high] = [0, this.ticks.length - 1];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (this.ticks[middle] <= tick) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  // All that the views draw. Between two frames the bodies glide, and the rest is as in the earlier one.
  moment(tick) {
    const frame = this.frameAt(tick);
    const goesOn = frame + 1 < this.ticks.length && !this.number("isStart", frame + 1);
    const next = goesOn ? frame + 1 : frame;
    const share = goesOn ? Math.max(tick - this.ticks[frame], 0) / (this.ticks[next] - this.ticks[frame]) : 0;
    const glide = (name, index) => {
      const [from, to] = [frame, next].map((each) => this.vector(name, each, index));
      const step = to.map((value, axis) => value - from[axis]);
      return Math.hypot(...step) > LONGEST_GLIDE ? from : from.map((value, axis) => value + share * step[axis]);
    };
    const cars = this.teams.map((team, car) => ({
      team,
      position: glide("position", car),
      forward: glide("forward", car),
      up: glide("up", car),
      boost: this.number("boost", frame, car),
      isBoosting: this.number("isBoosting", frame, car) > 0,
      wreckSeconds: this.wreckSeconds(tick, frame, car),
    }));
    const hasPad = (pad) => !((this.number("emptyPads", frame, pad >> 3) >> (pad & 7)) & 1);
    return { frame, ball: glide("ball", 0), cars, hasPad };
  }

  // How long ago the car was demolished, or null if it drives.
  wreckSeconds(tick, frame, car) {
    if (!this.number("isDemolished", frame, car)) return null;
    let first = frame;
    while (first > 0 && this.number("isDemolished", first - 1, car)) first--;
    return (tick - this.ticks[first]) / TICKS_PER_SECOND;
  }

  // The first and the last tick of the play around this frame, which a kickoff ends.
  rallyAround(frame) {
    let [first, last] = [frame, frame];
    while (first > 0 && !this.number("isStart", first)) first--;
    while (last + 1 < this.ticks.length && !this.number("isStart", last + 1)) last++;
    return [this.ticks[first], this.ticks[last]];
  }

  // Where the ball has been in the last second, oldest first.
  trail(frame) {
    const from = Math.max(this.rallyAround(frame)[0], this.ticks[frame] - TICKS_PER_SECOND);
    const first = this.frameAt(from);
    return Array.from({ length: frame - first + 1 }, (_, offset) => this.vector("ball", first + offset));
  }

  // Blue's goals and orange's.
  scoreAt(tick) {
    const goals = this.goals.filter((goal) => goal.tick <= tick);
    return this.scoreBefore.map((before, team) => before + goals.filter((goal) => goal.team === team).length);
  }
}

// The corners of the floor, from the post at +x of orange's goal, along the side wall, to that of blue's.
function halfOutline({ SIDE_WALL, BACK_WALL, CORNER, GOAL_POST }) {
  const end = [[GOAL_POST, BACK_WALL], [CORNER - BACK_WALL, BACK_WALL], [SIDE_WALL, CORNER - SIDE_WALL]];
  return [...end, ...end.map(([x, y]) => [x, -y]).reverse()];
}
