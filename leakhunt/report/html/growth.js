// Growth over time: a line for each holder, from its size in the first snapshot.

const CHART = { height: 230, left: 78, right: 24, top: 12, bottom: 26, ticks: 5, dotsUpTo: 40 };

function growthSection({ seconds, rss, trends }) {
  const title = "Growth by holder";
  if (seconds.length < 2) return section("growth", title, note("One snapshot cannot show growth."));
  const lines = trends.map(([path, sizes], index) => ({ name: code(path), sizes, colour: `var(--series-${index})` }));
  if (rss) lines.push({ name: "RSS of the whole process (dashed)", sizes: rss, colour: "var(--faint)", dashes: "5 4" });
  const chart = element("div");
  whenSized(chart, (width) => chart.replaceChildren(growthChart(seconds, lines, width)));
  const rows = lines.map(({ name, sizes, colour }) => [
    [swatch(colour), name],
    size(sizes[0]),
    size(sizes.at(-1)),
    change(sizes.at(-1) - sizes[0]),
  ]);
  const about = trends.length ? "The holders that changed most, since the first snapshot." : "No holder changed in size.";
  return section("growth", title, note(about), chart, table(["Holder", "First", "Last", "Change"], rows));
}

/** Round numbers that span from `low` to `high`. */
function ticks(low, high) {
  const rough = (high - low) / CHART.ticks;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

function growthChart(seconds, lines, width) {
  const changes = lines.map(({ sizes }) => sizes.map((each) => each - sizes[0]));
  const levels = ticks(Math.min(0, ...changes.flat()), Math.max(10, ...changes.flat()));
  const span = Math.max(seconds.at(-1), 0.001);
  const [unit, scale] = span > 7200 ? ["h", 3600] : span > 120 ? ["min", 60] : ["s", 1];
  const [right, bottom] = [width - CHART.right, CHART.height - CHART.bottom];
  const x = (time) => CHART.left + ((right - CHART.left) * time) / span;
  const y = (bytes) => bottom - ((bottom - CHART.top) * (bytes - levels[0])) / (levels.at(-1) - levels[0]);

  const grid = levels.flatMap((level) => [
    drawn("line", { x1: CHART.left, x2: right, y1: y(level), y2: y(level) }),
    drawn("text", { x: CHART.left - 8, y: y(level) + 4, "text-anchor": "end" }, change(level)),
  ]);
  const times = ticks(0, span / scale)
    .filter((time) => time * scale <= span)
    .map((time) => drawn("text", { x: x(time * scale), y: bottom + 19, "text-anchor": "middle" }, `${+time.toFixed(4)} ${unit}`));
  const curves = lines.map(({ colour, dashes = "none" }, index) => {
    const points = changes[index].map((bytes, at) => [x(seconds[at]), y(bytes)]);
    const dots = points.length > CHART.dotsUpTo ? [] : points.map(([cx, cy]) => drawn("circle", { cx, cy, r: 3 }));
    const line = drawn("polyline", { points: points.join(" "), "stroke-dasharray": dashes });
    return drawn("g", { style: { stroke: colour, fill: colour } }, line, dots);
  });
  const label = "Growth over time. The table below has the figures.";
  return drawn("svg", { height: CHART.height, role: "img", "aria-label": label }, grid, times, curves.reverse());
}
