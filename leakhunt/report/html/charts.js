// Line charts over time.

const CHART = { left: 84, right: 24, top: 18, bottom: 26, dotsUpTo: 40, markHeight: 15, markWidth: 80, tickWidth: 70, tickHeight: 38 };

/** About `count` round numbers that span from `low` to `high`. */
function ticks(low, high, count) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

/**
 * Each line has `seconds`, `values` and a `colour`, and may have `dashes` and a `mark` to write at its end.
 * The options are the chart's `height` and `label`, a `format` for values, and perhaps an `instant` to point out.
 */
function chart(lines, options) {
  const area = element("div", { class: "chart", style: { height: `${options.height}px` } });
  whenSized(area, (width) => area.replaceChildren(drawChart(lines, width, options)));
  return area;
}

function drawChart(lines, width, { height, label, format, instant }) {
  const values = lines.flatMap((line) => line.values);
  const right = width - CHART.right - (lines.some((line) => line.mark) ? CHART.markWidth : 0);
  const bottom = height - CHART.bottom;
  // A range of at least 10 keeps the levels whole numbers.
  const levels = ticks(Math.min(0, ...values), Math.max(10, ...values), (bottom - CHART.top) / CHART.tickHeight);
  const span = Math.max(0.001, instant?.seconds ?? 0, ...lines.map((line) => line.seconds.at(-1)));
  const [unit, scale] = span > 7200 ? ["h", 3600] : span > 120 ? ["min", 60] : ["s", 1];
  const x = (time) => CHART.left + ((right - CHART.left) * Math.max(time, 0)) / span;
  const y = (value) => bottom - ((bottom - CHART.top) * (value - levels[0])) / (levels.at(-1) - levels[0]);

  const grid = levels.flatMap((level) => [
    drawn("line", { x1: CHART.left, x2: right, y1: y(level), y2: y(level) }),
    drawn("text", { x: CHART.left - 8, y: y(level) + 4, "text-anchor": "end" }, format(level)),
  ]);
  const times = ticks(0, span / scale, Math.max((right - CHART.left) / CHART.tickWidth, 2))
    .filter((time) => time * scale <= span)
    .map((time) => drawn("text", { x: x(time * scale), y: bottom + 19, "text-anchor": "middle" }, `${+time.toFixed(4)} ${unit}`));
  const curves = lines.map(({ seconds, values, colour, dashes = "none" }) => {
    const points = values.map((value, at) => [x(seconds[at]), y(value)]);
    const dots = points.length > CHART.dotsUpTo ? [] : points.map(([cx, cy]) => drawn("circle", { cx, cy, r: 3 }));
    const line = drawn("polyline", { points: points.join(" "), "stroke-dasharray": dashes });
    return drawn("g", { style: { stroke: colour, fill: colour } }, line, dots);
  });
  const pointer = instant ? drawInstant(instant.text, x(instant.seconds), bottom, width) : null;
  return drawn("svg", { height, role: "img", "aria-label": label }, grid, times, curves.reverse(), drawMarks(lines, right, y), pointer);
}

/** Each mark is beside the end of its line, unless a lower one pushes it up. */
function drawMarks(lines, right, y) {
  const marked = lines.filter((line) => line.mark).sort((a, b) => a.values.at(-1) - b.values.at(-1));
  let below = Infinity;
  return marked.map(({ mark, values, colour }, index) => {
    const highest = CHART.markHeight * (marked.length - index);
    below = Math.max(Math.min(y(values.at(-1)) + 4, below - CHART.markHeight), highest);
    return drawn("text", { class: "mark", x: right + 9, y: below, style: { fill: colour } }, mark);
  });
}

function drawInstant(text, at, bottom, width) {
  const isLate = at > width / 2;
  return drawn(
    "g",
    { class: "instant" },
    drawn("line", { x1: at, x2: at, y1: 0, y2: bottom }),
    drawn("text", { x: at + (isLate ? -6 : 6), y: 11, "text-anchor": isLate ? "end" : "start" }, text),
  );
}
