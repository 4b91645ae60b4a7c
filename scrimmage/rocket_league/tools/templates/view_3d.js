/* include models.js */

// The game's axes are left-handed and those of three.js are right-handed, so x changes its sign.
const inScene = ([x, y, z]) => new THREE.Vector3(-x, y, z);
const FIREBALL_SECONDS = 0.8;
const LABEL_PIXELS = 18;

function mean(moments, pick) {
  return moments.reduce((sum, each) => sum.add(inScene(pick(each))), new THREE.Vector3()).divideScalar(moments.length);
}

class View3D {
  static isPossible(canvas) {
    return canvas.getContext("webgl2", { antialias: true }) !== null;
  }

  constructor(canvas, field) {
    Object.assign(this, { canvas, field, renderer: new THREE.WebGLRenderer({ canvas }), cars: new Map() });
    this.camera = new THREE.PerspectiveCamera(60, 1, 40, 30000);
    this.camera.up.set(0, 0, 1);
    this.scene = Object.assign(new THREE.Scene(), { background: new THREE.Color("#11161d") });
    const sun = new THREE.DirectionalLight("#fff", 1.8);
    sun.position.set(1, -0.5, 2);
    this.pads = field.PADS.map(([x, y, isBig]) => padModel(isBig).translateX(-x).translateY(y));
    this.ball = ballModel();
    this.shadow = shadowModel();
    this.plumbLine = mesh(new THREE.BoxGeometry(5, 5, 1).translate(0, 0, 0.5), glowing("#fff", 0.45));
    this.scene.add(arenaModel(field), sun, new THREE.AmbientLight("#fff", 1.5));
    this.scene.add(...this.pads, this.ball, this.shadow, this.plumbLine);
  }

  // `behind` is the index of the car that the camera follows, or null for the camera on the ball.
  draw(recording, tick, moment, behind, facesBall) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const size = this.renderer.getSize(new THREE.Vector2());
    if (size.x !== width || size.y !== height) this.renderer.setDrawingBufferSize(width, height, Math.min(devicePixelRatio, 2));

    // A camera looks at the means over half a second, so that it moves softly, and the same way after a jump in time.
    const [first, last] = recording.rallyAround(moment.frame);
    const around = [-30, -20, -10, 0, 10, 20, 30].map((offset) => recording.moment(Math.min(Math.max(tick + offset, first), last)));
    if (behind === null) this.aimAtTheBall(around, width / height);
    else this.aimFromBehind(moment, behind, around, facesBall, width / height);

    this.pads.forEach((pad, index) => (pad.userData.charge.visible = moment.hasPad(index)));
    this.placeBall(inScene(moment.ball), recording.ballRadius);
    this.cars.forEach(({ all }) => (all.visible = false));
    const labelSize = (2 * LABEL_PIXELS * Math.tan((this.camera.fov * Math.PI) / 360)) / height;
    moment.cars.forEach((car, index) => this.placeCar(this.modelOf(index, car.team), car, index === behind ? 0 : labelSize));
    this.renderer.render(this.scene, this.camera);
  }

  // `degrees` is the field of view across the window's shorter side.
  look(from, to, degrees, aspect) {
    const fov = (360 / Math.PI) * Math.atan(Math.tan((degrees * Math.PI) / 360) / Math.min(aspect, 1));
    Object.assign(this.camera, { fov, aspect }).updateProjectionMatrix();
    this.camera.position.copy(from);
    this.camera.lookAt(to);
  }

  // From the side, with blue's goal on the left. It draws back while no car is near the ball, as at a kickoff.
  aimAtTheBall(around, aspect) {
    const ball = mean(around, (each) => each.ball);
    const cars = around[0].cars.map((_, index) => mean(around, (each) => each.cars[index].position));
    const back = Math.min(Math.max(Math.min(...cars.map((car) => car.distanceTo(ball))) / 1000, 1), 4);
    const from = new THREE.Vector3(0.9 * ball.x + 1900 * back, 0.85 * ball.y, 0.5 * ball.z + 850 * back);
    this.look(from, ball.setZ(0.75 * ball.z + 60), 44, aspect);
  }

  // The horizon stays level, as in the game, so a flip turns the car and not the picture.
  aimFromBehind(moment, index, around, facesBall, aspect) {
    const car = inScene(moment.cars[index].position);
    const toBall = mean(around, (each) => each.ball).sub(mean(around, (each) => each.cars[index].position));
    const nose = mean(around, (each) => each.cars[index].forward);
    // A car keeps the direction of its travel in a flip, but not that of its nose.
    const travel = inScene(around.at(-1).cars[index].position).sub(inScene(around[0].cars[index].position));
    const ahead = (facesBall ? toBall : travel).addScaledVector(nose, 0.5).setZ(0).normalize();
    const from = car.clone().addScaledVector(ahead, -400).setZ(car.z + 170);
    const toCar = car.clone().sub(from).normalize();
    const toTarget = (facesBall ? inScene(moment.ball) : car.clone().addScaledVector(ahead, 1500)).sub(from).normalize();
    this.look(from, from.clone().add(toCar.lerp(toTarget, 0.55)), 68, aspect);
  }

  placeBall(position, radius) {
    this.ball.position.copy(position);
    this.ball.scale.setScalar(radius);
    this.shadow.position.copy(position).setZ(6);
    this.shadow.scale.setScalar(radius);
    this.plumbLine.position.copy(this.shadow.position);
    this.plumbLine.scale.z = Math.max(position.z - radius, 1);
  }

  // Models are kept from one recording to the next, since WebGL does not free them by itself.
  modelOf(index, team) {
    const key = `${index} ${team}`;
    if (!this.cars.has(key)) {
      const { colour } = TEAMS[team];
      const fireball = mesh(new THREE.IcosahedronGeometry(1, 1), glowing("#ff5a2e", 0.8));
      const parts = { body: carModel(colour), shadow: shadowModel(), label: labelModel(index + 1, colour), fireball };
      const all = new THREE.Group().add(...Object.values(parts));
      this.scene.add(all);
      this.cars.set(key, { all, ...parts });
    }
    return this.cars.get(key);
  }

  placeCar({ all, body, shadow, label, fireball }, car, labelSize) {
    all.visible = true;
    all.position.copy(inScene(car.position));
    const forward = inScene(car.forward).normalize();
    const left = inScene(car.up).cross(forward).normalize();
    body.setRotationFromMatrix(new THREE.Matrix4().makeBasis(forward, left, forward.clone().cross(left)));
    body.userData.flame.visible = car.isBoosting;
    shadow.position.z = 5 - all.position.z;
    shadow.scale.set(75, 52, 1);
    shadow.rotation.z = Math.atan2(forward.y, forward.x);
    label.position.z = 45;
    label.scale.setScalar(labelSize);

    // A demolition is a burst of fire, and then an ember until the car is back.
    const isWreck = car.wreckSeconds !== null;
    body.visible = !isWreck;
    fireball.visible = isWreck;
    fireball.scale.setScalar(60 + 150 * Math.sin(Math.PI * Math.min(car.wreckSeconds / FIREBALL_SECONDS + 0.15, 1)));
  }
}
