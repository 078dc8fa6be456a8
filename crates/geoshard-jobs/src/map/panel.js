// The figures and bars beside the map. Users' text only ever goes in as text nodes.

const page = JSON.parse(byId("data").textContent);
const MOST_BARS = 1024;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// Numbered partitions keep their colours from view to view. Named ones take them in turn.
const named = new Map();
function colourIndex(partition) {
  if (typeof partition === "number") return partition;
  if (!named.has(partition)) named.set(partition, named.size);
  return named.get(partition);
}

const total = (chart) => chart.bars.reduce((sum, bar) => sum + bar.value, 0);
// Loads may be of all records or of a sample, so they are drawn as shares.
const lengthOf = (chart, value) => (chart.is_load ? value / total(chart) : value);

function barRow(bar, length, mean) {
  const [fill, label] = [element("div", "fill"), element("span", "", bar.label)];
  const track = element("div", "track", fill);
  const row = element("div", "bar", label, track, element("span", "", bar.text));
  fill.style.width = `${100 * length}%`;
  if (mean) track.appendChild(element("div", "mean")).style.left = `${100 * mean}%`;
  if (bar.partition === null) return row;
  const index = colourIndex(bar.partition);
  const [mark, angle] = [element("span", "", `${MARKS[roundOf(index)]} `), [0, 135, 45, 180][roundOf(index)]];
  mark.style.color = fill.style.backgroundColor = colourOf(index);
  if (angle) fill.style.backgroundImage = `repeating-linear-gradient(${angle}deg, #0008 0 1px, #0000 1px 5px)`;
  label.prepend(mark);
  const single = (only) => () => {
    map.only = only;
    look();
  };
  return Object.assign(row, { tabIndex: 0, onpointerenter: single(index), onfocus: single(index), onpointerleave: single(null), onblur: single(null) });
}

function show({ facts, features, chart }) {
  const charts = [page.chart, chart].filter((one) => one?.bars.length);
  const longest = most(charts.map((one) => lengthOf(one, most(one.bars.map((bar) => bar.value))))) || 1;
  const section = (one) => {
    const [unit, mean] = [lengthOf(one, 1) / longest, one.is_load && 1 / one.bars.length / longest];
    const rows = one.bars.slice(0, MOST_BARS).map((bar) => barRow(bar, bar.value * unit, mean));
    const title = one.bars.length > MOST_BARS ? `${one.title} (the first ${MOST_BARS})` : one.title;
    return element("section", "", element("h2", "", title), element("div", "bars", ...rows));
  };
  byId("charts").replaceChildren(...charts.map(section));
  byId("facts").replaceChildren(...facts.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value))));
  map.shapes = features.flatMap((feature) => shapesOf(feature, colourIndex(feature.properties.partition)));
  byId("hot").hidden = !map.shapes.some((shape) => shape.properties.hot);
  byId("round").hidden = !map.shapes.some(goesRound);
  map.shapes.sort((a, b) => b.area - a.area);
  look();
}

document.title = document.querySelector("h1").textContent = page.title;
byId("notes").append(...page.notes.map((note) => element("p", "", note)));
byId("view").append(...page.views.map((view) => new Option(view.name)));
byId("view").parentElement.hidden = page.views.length < 2;
byId("view").onchange = ({ target }) => show(page.views[target.selectedIndex]);
show(page.views[0] ?? { facts: [], features: [] });
fit();
