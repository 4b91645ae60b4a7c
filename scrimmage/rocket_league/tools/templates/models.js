// The arena, the ball and the cars as three.js objects. z is up, and a car's nose points along +x.
const glowing = (color, opacity = 1) => new THREE.MeshBasicMaterial({ color, opacity, transparent: opacity < 1, depthWrite: opacity === 1 });
const lit = (color) => new THREE.MeshLambertMaterial({ color, flatShading: true });

function mesh(geometry, material, position = [0, 0, 0]) {
  const object = new THREE.Mesh(geometry, material);
  object.position.set(...position);
  return object;
}

function paintedTexture(width, height, paint) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  paint(canvas.getContext("2d"));
  return Object.assign(new THREE.CanvasTexture(canvas), { colorSpace: THREE.SRGBColorSpace, anisotropy: 8 });
}

function floorModel(field) {
  const { SIDE_WALL, BACK_WALL, BACK_OF_NET, GOAL_POST } = field;
  const half = [[GOAL_POST, BACK_OF_NET], ...halfOutline(field), [GOAL_POST, -BACK_OF_NET]];
  const outline = [...half, ...half.map(([x, y]) => [-x, -y])];
  const scale = 1 / 6;
  const map = paintedTexture(2 * SIDE_WALL * scale, 2 * BACK_OF_NET * scale, (pen) => {
    pen.setTransform(scale, 0, 0, -scale, SIDE_WALL * scale, BACK_OF_NET * scale);
    outline.forEach((point) => pen.lineTo(...point));
    pen.clip();
    for (let stripe = -10; stripe < 10; stripe++) {
      pen.fillStyle = stripe % 2 ? "#2f6b42" : "#367a4b";
      pen.fillRect(-SIDE_WALL, stripe * 640, 2 * SIDE_WALL, 640);
    }
    TEAMS.forEach(({ colour }, team) => {
      const end = team ? 1 : -1;
      Object.assign(pen, { fillStyle: `${colour}55`, strokeStyle: colour, lineWidth: 30 });
      pen.fillRect(-1800, end * BACK_OF_NET, 3600, -end * 2100);
      pen.strokeRect(-1800, end * BACK_OF_NET, 3600, -end * 2100);
      pen.fillStyle = "#fff";
      pen.fillRect(-GOAL_POST, end * BACK_WALL - 15, 2 * GOAL_POST, 30);
    });
    pen.strokeStyle = "#ffffffb0";
    pen.beginPath();
    pen.arc(0, 0, 1000, 0, 2 * Math.PI);
    pen.moveTo(-SIDE_WALL, 0);
    pen.lineTo(SIDE_WALL, 0);
    pen.stroke();
  });
  return mesh(new THREE.PlaneGeometry(2 * SIDE_WALL, 2 * BACK_OF_NET), new THREE.MeshBasicMaterial({ map, alphaTest: 0.5 }));
}

// A strip of wall along `path`, with `profile` as its distances inward and its heights.
// It is drawn only from inside the arena, so a camera that is outside looks through it.
function wallModel(path, profile, material) {
  const sides = path.slice(1).map((to, index) => new THREE.Vector2(...to).sub(new THREE.Vector2(...path[index])));
  const inward = sides.map(({ x, y }) => new THREE.Vector2(y, -x).normalize());
  const geometry = new THREE.PlaneGeometry(1, 1, path.length - 1, profile.length - 1);
  let along = 0;
  path.forEach(([x, y], column) => {
    const [before, after] = [inward[column - 1] ?? inward[column], inward[column] ?? inward[column - 1]];
    const mitre = before.clone().add(after).divideScalar(1 + before.dot(after));
    along += sides[column - 1]?.length() ?? 0;
    profile.toReversed().forEach(([depth, z], row) => {
      geometry.attributes.position.setXYZ(row * path.length + column, x + depth * mitre.x, y + depth * mitre.y, z);
      geometry.attributes.uv.setXY(row * path.length + column, along / 400, z / 400);
    });
  });
  return mesh(geometry, material);
}

// One team's half, for the goal at +y.
function endModel(field, colour) {
  const { SIDE_WALL, BACK_WALL, BACK_OF_NET, CEILING, RAMP_HEIGHT, GOAL_HEIGHT, GOAL_POST } = field;
  const map = paintedTexture(128, 128, (pen) => {
    Object.assign(pen, { fillStyle: `${colour}22`, strokeStyle: `${colour}80`, lineWidth: 3 });
    pen.fillRect(0, 0, 128, 128);
    pen.strokeRect(0, 0, 128, 128);
  });
  map.wrapS = map.wrapT = THREE.RepeatWrapping;
  const glass = new THREE.MeshBasicMaterial({ map, transparent: true, depthWrite: false });
  const ramp = [0, 1, 2, 3, 4, 5, 6].map((step) => [1 - Math.sin((step * Math.PI) / 12), 1 - Math.cos((step * Math.PI) / 12)]);
  const right = [...halfOutline(field).slice(0, 3), [SIDE_WALL, 0]];
  const left = right.map(([x, y]) => [-x, y]).reverse();
  const mouth = [[-GOAL_POST, BACK_WALL], [GOAL_POST, BACK_WALL]];
  const net = [mouth[0], [-GOAL_POST, BACK_OF_NET], [GOAL_POST, BACK_OF_NET], mouth[1]];
  const group = new THREE.Group();
  for (const path of [left, right]) {
    const wall = wallModel(path, ramp.map((point) => point.map((each) => each * RAMP_HEIGHT)), lit(new THREE.Color(colour).lerp(new THREE.Color("#1b2633"), 0.8)));
    group.add(wall, wallModel(path, [[0, RAMP_HEIGHT], [0, CEILING]], glass));
  }
  group.add(wallModel(mouth, [[0, GOAL_HEIGHT], [0, CEILING]], glass));
  group.add(wallModel(net, [[0, 0], [0, GOAL_HEIGHT]], glowing(colour, 0.4)));
  group.add(mesh(new THREE.BoxGeometry(2 * GOAL_POST + 80, 40, 40), glowing(colour), [0, BACK_WALL + 20, GOAL_HEIGHT + 20]));
  for (const [x] of mouth) {
    group.add(mesh(new THREE.BoxGeometry(40, 40, GOAL_HEIGHT), glowing(colour), [x + 20 * Math.sign(x), BACK_WALL + 20, GOAL_HEIGHT / 2]));
  }
  return group;
}

function arenaModel(field) {
  const [blue, orange] = TEAMS.map(({ colour }) => endModel(field, colour));
  return new THREE.Group().add(floorModel(field), blue.rotateZ(Math.PI), orange);
}

// `userData.charge` is the part that is gone while the pad recharges.
function padModel(isBig) {
  const base = mesh(new THREE.CircleGeometry(isBig ? 130 : 65, 20), glowing("#20302a"), [0, 0, 2]);
  const charge = isBig
    ? mesh(new THREE.IcosahedronGeometry(48, 1), glowing("#ffc933"), [0, 0, 80])
    : mesh(new THREE.CircleGeometry(42, 20), glowing("#ffc933"), [0, 0, 4]);
  return Object.assign(new THREE.Group().add(base, charge), { userData: { charge } });
}

// Its radius is 1. It lies straight under its body, as in the game.
function shadowModel() {
  return mesh(new THREE.CircleGeometry(1, 24), glowing("#000", 0.55));
}

// Its radius is 1.
function ballModel() {
  return mesh(new THREE.IcosahedronGeometry(1, 2), lit("#f4f6fa"));
}

// `userData.flame` shows while it boosts.
function carModel(colour) {
  const side = [[-46, -4], [74, -4], [74, 12], [34, 24], [12, 40], [-30, 40], [-46, 26]];
  const shape = new THREE.Shape(side.map((point) => new THREE.Vector2(...point)));
  const body = new THREE.ExtrudeGeometry(shape, { depth: 68, bevelEnabled: false }).translate(0, 0, -34).rotateX(Math.PI / 2);
  const flame = mesh(new THREE.ConeGeometry(17, 130, 8).rotateZ(Math.PI / 2), glowing("#ffd75e", 0.85), [-112, 0, 14]);
  const car = new THREE.Group().add(mesh(body, lit(colour)), flame);
  car.add(mesh(new THREE.BoxGeometry(4, 56, 24).rotateY(-0.94), lit("#16202c"), [24, 0, 33])); // the windscreen
  car.add(mesh(new THREE.BoxGeometry(16, 80, 4), lit("#f4f6fa"), [-46, 0, 44])); // the spoiler
  car.add(mesh(new THREE.BoxGeometry(116, 62, 3), lit("#2a2f38"), [14, 0, -5])); // the underside
  for (const [x, y] of [[50, 37], [50, -37], [-32, 37], [-32, -37]]) {
    car.add(mesh(new THREE.CylinderGeometry(16, 16, 14, 12), lit("#15181d"), [x, y, -1]));
  }
  return Object.assign(car, { userData: { flame } });
}

// A car's number, which has the same size on the screen at any distance, and stands above its place.
function labelModel(text, colour) {
  const map = paintedTexture(64, 64, (pen) => {
    pen.fillStyle = colour;
    pen.arc(32, 32, 30, 0, 2 * Math.PI);
    pen.fill();
    Object.assign(pen, { fillStyle: "#0b0f14", font: "700 44px system-ui, sans-serif", textAlign: "center" });
    pen.fillText(text, 32, 48);
  });
  const label = new THREE.Sprite(new THREE.SpriteMaterial({ map, sizeAttenuation: false, alphaTest: 0.5 }));
  label.center.set(0.5, -0.6);
  return label;
}
