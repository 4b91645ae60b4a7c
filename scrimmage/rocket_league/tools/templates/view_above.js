// The view from above, on a plain canvas, which needs no WebGL. Blue defends the left goal.
// A body in the air is drawn larger, and away from its shadow.
const CAR_SHAPE = [[-60, 42], [40, 42], [78, 0], [40, -42], [-60, -42]];
const ENLARGED = 1.7;
const LIFT = 0.6; // how far up the picture a body moves for each unit of its height
const OFF_THE_FLOOR = 130; // the height from which the ball has its height written beside it

class ViewAbove {
  constructor(canvas, field) {
    Object.assign(this, { canvas, field, pen: canvas.getContext("2d") });
  }

  draw(recording, moment) {
    const { canvas, pen, field } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) => Math.round(size * devicePixelRatio));
    Object.assign(canvas, { width, height }); // which also clears it
    const [long, wide] = [2 * field.BACK_OF_NET + 300, 2 * field.SIDE_WALL + 900];
    const isUpright = height > width; // in a narrow window, blue defends the bottom
    this.scale = isUpright ? Math.min(height / long, width / wide) : Math.min(width / long, height / wide);
    const axes = isUpright ? [-this.scale, 0, 0, -this.scale] : [0, -this.scale, this.scale, 0];
    pen.setTransform(...axes, width / 2, height / 2);
    this.lifted = ([x, y, z]) => (isUpright ? [x, y + LIFT * z] : [x + LIFT * z, y]);

    this.drawField(moment);
    const trail = [...recording.trail(moment.frame), moment.ball].map(([x, y, z]) => [x, y, z - recording.ballRadius]);
    this.paint(() => trail.forEach((point) => pen.lineTo(...this.lifted(point))), null, "#ffffff38", 40);
    moment.cars.forEach((car) => this.drawCar(car));
    this.drawBall(trail.at(-1), recording.ballRadius);
    moment.cars.forEach((car, index) => this.write(index + 1, this.lifted(car.position), TEAMS[car.team].colour, 1));
    if (trail.at(-1)[2] > OFF_THE_FLOOR) this.write(`↑${Math.round(moment.ball[2])}`, this.lifted(trail.at(-1)), "#fff", -1);
  }

  paint(shape, fill, stroke, width = 18) {
    const { pen } = this;
    pen.beginPath();
    shape();
    Object.assign(pen, { fillStyle: fill ?? "#0000", strokeStyle: stroke ?? "#0000", lineWidth: width });
    pen.fill();
    pen.stroke();
  }

  circle(x, y, radius) {
    return () => this.pen.arc(x, y, radius, 0, 2 * Math.PI);
  }

  line(points) {
    return () => points.forEach((point) => this.pen.lineTo(...point));
  }

  drawField({ hasPad }) {
    const { SIDE_WALL, BACK_WALL, BACK_OF_NET, GOAL_POST, PADS } = this.field;
    TEAMS.forEach(({ colour }, team) => {
      const end = team ? 1 : -1;
      const edge = [...halfOutline(this.field).slice(0, 3), [SIDE_WALL, 0]].map(([x, y]) => [x, end * y]);
      const outline = [...edge, ...edge.map(([x, y]) => [-x, y]).reverse(), edge[0]];
      this.paint(this.line(outline), team ? "#3a352f" : "#25374c", "#74839a");
      const goal = () => this.pen.rect(-GOAL_POST, end * BACK_WALL, 2 * GOAL_POST, end * (BACK_OF_NET - BACK_WALL));
      this.paint(goal, `${colour}44`, colour);
    });
    this.paint(this.circle(0, 0, 1000), null, "#74839a");
    PADS.forEach(([x, y, isBig], pad) => this.paint(this.circle(x, y, isBig ? 130 : 55), hasPad(pad) ? "#e9c046cc" : "#ffffff18"));
  }

  // A shadow on the floor, and a line from it to the body. Then the pen stands at the body, in its size.
  rise([x, y, z], shadowRadius) {
    const place = this.lifted([x, y, z]);
    this.paint(this.circle(x, y, shadowRadius * ENLARGED), "#000a");
    this.paint(this.line([[x, y], place]), null, "#ffffff90", 16);
    this.pen.translate(...place);
    this.pen.scale(...Array(2).fill(ENLARGED * (1 + z / 2500)));
  }

  drawBall(underside, radius) {
    this.pen.save();
    this.rise(underside, radius);
    this.paint(this.circle(0, 0, radius), "#f4f6fa", "#11161d", 10);
    this.pen.restore();
  }

  drawCar({ team, position, forward, up, isBoosting, wreckSeconds }) {
    const { pen } = this;
    pen.save();
    this.rise(position, 55);
    if (wreckSeconds === null) {
      pen.rotate(Math.atan2(forward[1], forward[0]));
      if (isBoosting) this.paint(this.line([[-60, 26], [-190, 0], [-60, -26]]), "#ffd75e");
      const isOnItsRoof = up[2] < 0;
      this.paint(this.line([...CAR_SHAPE, CAR_SHAPE[0]]), isOnItsRoof ? "#222" : TEAMS[team].colour, isOnItsRoof ? TEAMS[team].colour : "#fff", 10);
    } else {
      const spike = (index) => [Math.cos, Math.sin].map((wave) => wave((index * Math.PI) / 8) * (index % 2 ? 70 : 170));
      pen.globalAlpha = Math.max(1 - wreckSeconds / 4, 0.3);
      this.paint(this.line(Array.from({ length: 17 }, (_, index) => spike(index))), "#ff4a2e", "#ffd75e", 14);
    }
    pen.restore();
  }

  // Upright, beside a body, and as large as the page's text however small the field is.
  write(text, [x, y], colour, side) {
    const { pen } = this;
    const place = pen.getTransform().transformPoint({ x, y });
    const gap = 190 * this.scale + 2 * devicePixelRatio;
    pen.save();
    pen.resetTransform();
    Object.assign(pen, { fillStyle: colour, strokeStyle: "#11161d", lineWidth: 3 * devicePixelRatio, lineJoin: "round" });
    Object.assign(pen, { font: `700 ${12 * devicePixelRatio}px system-ui, sans-serif`, textAlign: side > 0 ? "left" : "right" });
    pen.strokeText(text, place.x + side * gap, place.y - gap / 2);
    pen.fillText(text, place.x + side * gap, place.y - gap / 2);
    pen.restore();
  }
}
