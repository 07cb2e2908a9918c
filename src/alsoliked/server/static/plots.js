// Small plots in SVG. They stretch to any width, so their labels are HTML, which keeps its size.
// The pointer or the arrow keys choose a point, and a line under the plot says its values in words.

import { h, svg } from "./dom.js";

const SIDE = 100; // the width and the height of a plot's own coordinates
const MOST_STEPS = 5; // between the marks of the vertical axis

// Round numbers at even steps, from `low` or just under it to `high` or just over it.
function ticksFor(low, high, smallestStep) {
  const least = Math.max(smallestStep, (high - low) / MOST_STEPS);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  const first = Math.floor(low / step);
  const steps = Math.max(1, Math.ceil(high / step) - first);
  return Array.from({ length: steps + 1 }, (_, place) => (first + place) * step);
}

// The page's policy forbids the `style` attribute, but not the property.
function placed(element, side, percent) {
  element.style[side] = `${percent}%`;
  return element;
}

// Each of `points` has an `x` from 0 to SIDE, a `name` for the axis, and its values as `text`.
// `draw` gives the shapes. It is handed a function that turns a value into a y.
function plot({ title, points, ticks, format, draw, first = points.length - 1 }) {
  const y = (value) => (SIDE * (ticks.at(-1) - value)) / (ticks.at(-1) - ticks[0]);
  const rules = ticks.map((tick) =>
    svg("path", { class: tick ? "rule" : "zero", d: `M0 ${y(tick)}H${SIDE}` }),
  );
  const cursor = svg("path", { class: "cursor" });
  const frame = { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: "none", "aria-hidden": "true" };
  const reading = h("p.reading", { "aria-hidden": "true" });
  let chosen;

  function choose(place) {
    chosen = Math.max(0, Math.min(points.length - 1, place));
    const { x, name, text } = points[chosen];
    cursor.setAttribute("d", `M${x} 0V${SIDE}`);
    reading.textContent = `${name}: ${text}`;
    area.ariaValueNow = chosen + 1;
    area.ariaValueText = reading.textContent;
  }

  function onkeydown(event) {
    const places = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: points.length };
    if (!(event.key in places) || event.altKey || event.metaKey) return;
    event.preventDefault();
    choose(places[event.key]);
  }

  function onpointermove({ clientX }) {
    const { left, width } = area.getBoundingClientRect();
    const distances = points.map(({ x }) => Math.abs(x - (SIDE * (clientX - left)) / width));
    choose(distances.indexOf(Math.min(...distances)));
  }

  // To a screen reader it is a slider, which says each point's values as it moves.
  const slider = { role: "slider", "aria-label": title, "aria-valuemin": 1, "aria-valuemax": points.length };
  const area = h(
    "div.area",
    { ...slider, tabindex: 0, onkeydown, onpointermove, onpointerdown: onpointermove },
    svg("svg", frame, ...rules, ...draw(y), cursor),
    ticks.map((tick) => placed(h("span.tick", {}, format(tick)), "top", y(tick))),
  );
  choose(first);
  const ends = [...new Set([points[0].name, points.at(-1).name])];
  const axis = h("div.axis", { "aria-hidden": "true" }, ends.map((name) => h("span", {}, name)));
  return h("figure.plot", {}, h("figcaption", {}, title), area, axis, reading);
}

// A bar for each of `bars`, which have a `name`, a `value` and a `text`. The axis never steps by less than `unit`.
export function barPlot({ title, bars, format, unit = 1, first }) {
  const slot = SIDE / bars.length;
  const width = Math.min(0.75 * slot, SIDE / 8);
  const points = bars.map((bar, place) => ({ ...bar, x: (place + 0.5) * slot }));
  const values = bars.map(({ value }) => value);
  const ticks = ticksFor(Math.min(0, ...values), Math.max(0, ...values), unit);
  const draw = (y) =>
    points.map(({ x, value }) =>
      svg("path", { class: "column", d: `M${x - width / 2} ${y(0)}V${y(value)}h${width}V${y(0)}z` }),
    );
  return plot({ title, points, ticks, format, draw, first });
}

// A line through the `estimate` of each of `moments`, in a band from its `low` to its `high`, which may be null.
// They also have a `time`, a `name` and a `text`.
export function bandPlot({ title, moments, format }) {
  const [start, last] = [moments[0].time, moments.at(-1)];
  const points = moments.map((moment) => ({
    ...moment,
    x: (SIDE * (moment.time - start)) / (last.time - start),
  }));
  // The first bands are so wide that they would flatten the rest, so the axis is fitted to the last.
  const high = last.high ?? Math.max(1, last.estimate);
  const margin = (high - last.low) / 2;
  const ticks = ticksFor(Math.max(-1, Math.min(0, last.low) - margin), Math.max(0, high) + margin, 0.01);
  function draw(y) {
    const along = (field) => points.map((point) => `${point.x},${y(point[field] ?? ticks.at(-1))}`);
    return [
      svg("polygon", { class: "band", points: [...along("high"), ...along("low").reverse()].join(" ") }),
      svg("polyline", { class: "estimate", points: along("estimate").join(" ") }),
    ];
  }
  return plot({ title, points, ticks, format, draw });
}
