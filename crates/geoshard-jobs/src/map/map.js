// The map: degrees on a flat sheet that repeats from east to west.

const byId = (id) => document.getElementById(id);
const canvas = byId("map");
const pen = canvas.getContext("2d");

// Okabe and Ito's palette, which colour-blind readers can tell apart. Later rounds add a mark and a hatch.
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#d9cb2b", "#8c8c8c"];
const MARKS = ["●", "■", "▲", "◆"];
const colourOf = (index) => COLOURS[index % COLOURS.length];
const roundOf = (index) => Math.floor(index / COLOURS.length) % MARKS.length;
const KM_A_DEGREE = 111.32;
// In pixels: a smaller shape is drawn as a mark.
const SMALLEST = 7;
// In pixels a degree: closer in, the outline is too rough to place a coast.
const LAND_ENDS = 600;

// Each ring is steps, in hundredths of a degree.
const land = JSON.parse(byId("land").textContent).map((steps) => {
  let [x, y] = [0, 0];
  return Array.from({ length: steps.length / 2 }, (_, at) => [(x += steps[2 * at]) / 100, (y += steps[2 * at + 1]) / 100]);
});

const map = { shapes: [], lon: 0, lat: 0, zoom: 1, squeeze: 1, hovered: null, only: null };
const wrap = (lon) => lon - 360 * Math.round(lon / 360);
const toX = (lon) => canvas.clientWidth / 2 + (lon - map.lon) * map.zoom * map.squeeze;
const toY = (lat) => canvas.clientHeight / 2 - (lat - map.lat) * map.zoom;
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);

// One shape for each part, so that a cell cut at the antimeridian has two small boxes.
function shapesOf({ geometry: { type, coordinates }, properties }, index) {
  const parts = { Point: [[[coordinates]]], LineString: [[coordinates]], Polygon: [coordinates] }[type] ?? coordinates;
  const isTerritory = type === "MultiPolygon" && properties.key === null;
  return parts.map((rings) => {
    const [lons, lats] = [0, 1].map((axis) => rings[0].map((point) => point[axis]));
    const [west, east, south, north] = [least(lons), most(lons), least(lats), most(lats)];
    return { rings, isTerritory, west, east, south, north, properties, index, area: (east - west) * (north - south) };
  });
}

// A footer has only the least and the greatest longitude.
const goesRound = (shape) => "file" in shape.properties && shape.west < -170 && shape.east > 170;

// The view leaves out the widest stretch of longitude that has no shape.
function fit() {
  const spans = [...map.shapes].sort((a, b) => a.west - b.west);
  let [reached, gap, west] = [most(spans.map((shape) => shape.east)) - 360, 0, -180];
  for (const shape of spans) {
    if (shape.west - reached > gap) [gap, west] = [shape.west - reached, shape.west];
    reached = Math.max(reached, shape.east);
  }
  if (gap < 60) [gap, west] = [0, -180];
  const [south, north] = spans.length ? [least(spans.map((s) => s.south)), most(spans.map((s) => s.north))] : [-60, 80];
  [map.lon, map.lat] = [wrap(west + (360 - gap) / 2), (south + north) / 2];
  const room = gap ? 0.88 : 1;
  look(room * Math.min(canvas.clientWidth / Math.max(360 - gap, 0.002), canvas.clientHeight / Math.max(north - south, 0.002)));
}

function look(zoom = map.zoom) {
  map.zoom = Math.min(Math.max(zoom, Math.min(canvas.clientWidth / 360, canvas.clientHeight / 180)), 2e7);
  [map.lon, map.lat] = [wrap(map.lon), Math.min(Math.max(map.lat, -90), 90)];
  // Close in, shapes get their true proportions.
  const nearness = Math.min(Math.max(Math.log2(map.zoom / 6) / 2, 0), 1);
  map.squeeze = 1 - nearness * (1 - Math.max(Math.cos((map.lat * Math.PI) / 180), 0.2));
  map.frame ??= requestAnimationFrame(draw);
}

function trace(ring, shift) {
  const [left, top, across] = [toX(shift), toY(0), map.zoom * map.squeeze];
  ring.forEach(([lon, lat], at) => pen[at ? "lineTo" : "moveTo"](left + lon * across, top - lat * map.zoom));
}

function traceMark(x, y, round) {
  const [corners, turn, radius] = [[12, 0, 2.6], [4, 0.5, 3.2], [3, 0, 3.7], [4, 0, 3.5]][round];
  for (let corner = 0; corner < corners; corner++) {
    const angle = (2 * Math.PI * (corner + turn)) / corners;
    pen.lineTo(x + radius * Math.sin(angle), y - radius * Math.cos(angle));
  }
  pen.closePath();
}

const HATCHES = [null, [0, 7, 7, 0], [0, 0, 7, 7], [0, 3.5, 7, 3.5]].map((line) => {
  if (!line) return null;
  const tile = new OffscreenCanvas(7, 7).getContext("2d");
  tile.strokeStyle = "#000a";
  tile.stroke(new Path2D(`M${line}`));
  return pen.createPattern(tile.canvas, "repeat");
});

// Where a shape is on the screen, in each copy of the world that shows it.
function placesOf(shape, shifts) {
  const [top, bottom] = [toY(shape.north), toY(shape.south)];
  return shifts.flatMap((shift) => {
    const [left, right] = [toX(shape.west + shift), toX(shape.east + shift)];
    if (right < -9 || left > canvas.clientWidth + 9 || bottom < -9 || top > canvas.clientHeight + 9) return [];
    const [x, y] = [(left + right) / 2, (top + bottom) / 2];
    // A territory's small pieces would bury the rest under their marks.
    const isMark = !shape.isTerritory && Math.max(right - left, bottom - top) < SMALLEST;
    return [{ shape, shift, x, y, isMark, size: Math.min(right - left, bottom - top) }];
  });
}

function drawPlace({ shape, shift, x, y, isMark, size }, ink) {
  const strength = map.only === null || map.only === shape.index ? 1 : 0.08;
  pen.beginPath();
  isMark ? traceMark(x, y, roundOf(shape.index)) : shape.rings.forEach((ring) => trace(ring, shift));
  pen.fillStyle = pen.strokeStyle = colourOf(shape.index);
  // Files overlap, so they must show what lies under them.
  pen.globalAlpha = strength * (isMark ? 0.95 : goesRound(shape) ? 0 : "file" in shape.properties ? 0.2 : shape.isTerritory ? 0.5 : 0.7);
  pen.fill();
  if (!isMark && roundOf(shape.index)) {
    pen.fillStyle = HATCHES[roundOf(shape.index)];
    pen.fill();
  }
  pen.globalAlpha = strength;
  if (shape.properties === map.hovered) pen.strokeStyle = ink;
  if (goesRound(shape)) pen.setLineDash([4, 6]);
  if (!isMark || shape.properties === map.hovered) pen.stroke();
  pen.setLineDash([]);
  pen.fillStyle = ink;
  // The middle of a territory's box may be another's ground.
  const isLabelled = size > 26 && !("file" in shape.properties) && pen.isPointInPath(x * devicePixelRatio, y * devicePixelRatio);
  if (isLabelled) pen.fillText(shape.properties.partition, x, y);
}

function draw() {
  const [style, width, height] = [getComputedStyle(canvas), canvas.clientWidth, canvas.clientHeight];
  const [ink, sea, ground, line] = ["ink", "sea", "land", "line"].map((name) => style.getPropertyValue(`--${name}`));
  [map.frame, canvas.width, canvas.height] = [null, width * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  const shifts = [-360, 0, 360].filter((shift) => toX(shift + 180) > -9 && toX(shift - 180) < width + 9);
  pen.fillStyle = map.zoom < LAND_ENDS ? sea : ground;
  pen.fillRect(0, 0, width, height);
  [pen.fillStyle, pen.strokeStyle, pen.lineWidth] = [ground, line, 0.6];
  const paintLand = (paint) => {
    for (const shift of map.zoom < LAND_ENDS ? shifts : []) {
      for (const ring of land) {
        pen.beginPath();
        trace(ring, shift);
        paint();
      }
    }
  };
  paintLand(() => pen.fill());
  if (map.zoom > 40) drawGraticule(line, ink);
  Object.assign(pen, { lineWidth: 1, font: "11px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  map.places = map.shapes.flatMap((shape) => placesOf(shape, shifts));
  map.places.forEach((place) => drawPlace(place, ink));
  // The coast goes on top, or dense cells would hide it.
  [pen.globalAlpha, pen.strokeStyle, pen.lineWidth] = [0.45, ink, 0.6];
  paintLand(() => pen.stroke());
  [pen.globalAlpha, pen.lineWidth] = [1, 1.5];
  for (const { x, y } of map.places.filter((place) => place.shape.properties.hot)) {
    for (const radius of [8, 11]) pen.stroke(new Path2D(`M${x + radius} ${y}a${radius} ${radius} 0 1 0 0 .01`));
  }
  const km = roundStep((120 * KM_A_DEGREE) / map.zoom);
  byId("scale").textContent = km < 1 ? `${Math.round(km * 1000)} m` : `${km} km`;
  byId("scale").style.width = `${(km * map.zoom) / KM_A_DEGREE}px`;
}

// The largest 1, 2 or 5 times a power of ten that is within `limit`.
function roundStep(limit) {
  const power = 10 ** Math.floor(Math.log10(limit));
  return power * [5, 2, 1].find((factor) => factor * power <= limit * 1.001);
}

function drawGraticule(line, ink) {
  const [step, width, height] = [roundStep(260 / map.zoom), canvas.clientWidth, canvas.clientHeight];
  const name = (degrees, sides) => `${+Math.abs(degrees).toFixed(6)}°${degrees % 180 ? sides[+(degrees < 0)] : ""}`;
  Object.assign(pen, { strokeStyle: line, fillStyle: ink, font: "11px system-ui, sans-serif" });
  for (let at = -40; at <= 40; at++) {
    const [lon, lat] = [map.lon, map.lat].map((centre) => step * (Math.round(centre / step) + at));
    pen.stroke(new Path2D(`M${toX(lon)} 0V${height}M0 ${toY(lat)}H${width}`));
    pen.fillText(name(wrap(lon), "EW"), toX(lon) + 3, 13);
    if (Math.abs(lat) <= 90) pen.fillText(name(lat, "NS"), 3, toY(lat) - 3);
  }
}

// Small shapes are drawn last, so they are found first.
function placeAt(x, y) {
  pen.resetTransform();
  return map.places.findLast((place) => {
    if (place.isMark) return Math.hypot(place.x - x, place.y - y) < 6;
    pen.beginPath();
    place.shape.rings.forEach((ring) => trace(ring, place.shift));
    return pen.isPointInPath(x, y) || pen.isPointInStroke(x, y);
  });
}

function hover({ offsetX: x, offsetY: y }) {
  const [tip, found] = [byId("tip"), placeAt(x, y)?.shape.properties ?? null];
  if (found !== map.hovered) look();
  [map.hovered, tip.hidden] = [found, !found];
  const spell = (name, value) => (name === "share" ? `${+(100 * value).toPrecision(3)}% of records` : value.toLocaleString("en"));
  const facts = Object.entries(found ?? {}).filter(([, value]) => value !== null && value !== false && value !== "");
  tip.textContent = facts.map(([name, value]) => (value === true ? name : `${name}: ${spell(name, value)}`)).join("\n");
  tip.style.left = `${Math.max(Math.min(x + 14, canvas.clientWidth - tip.offsetWidth), 0)}px`;
  tip.style.top = `${Math.min(y + 14, canvas.clientHeight - tip.offsetHeight)}px`;
}

function pan(right, down) {
  map.lon -= right / (map.zoom * map.squeeze);
  map.lat += down / map.zoom;
  look();
}

// What is under the pointer stays there.
function zoomAt(factor, { offsetX, offsetY }) {
  const [right, down] = [offsetX - canvas.clientWidth / 2, offsetY - canvas.clientHeight / 2];
  pan(-right, -down);
  look(map.zoom * factor);
  pan(right, down);
}

canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  hover(event);
};
canvas.onpointermove = (event) => (event.buttons ? pan(event.movementX, event.movementY) : hover(event));
canvas.onpointerleave = () => (byId("tip").hidden = true);
canvas.ondblclick = (event) => zoomAt(2, event);
canvas.onwheel = (event) => {
  event.preventDefault();
  zoomAt(2 ** (-event.deltaY / (event.deltaMode ? 10 : 250)), event);
};
canvas.onkeydown = ({ key }) => {
  const step = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[key];
  step ? pan(...step) : look(map.zoom * ({ "+": 2, "=": 2, "-": 0.5 }[key] ?? 1));
};
byId("in").onclick = () => look(map.zoom * 2);
byId("out").onclick = () => look(map.zoom / 2);
byId("fit").onclick = fit;
onresize = matchMedia("(prefers-color-scheme: dark)").onchange = () => look();
