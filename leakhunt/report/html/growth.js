// How holders changed: their sizes in the snapshots, and their lengths as sampled in between.

// Warm colours are only for what is a finding, so that a clean report has no red line.
const FINDING_MARKS = ["leak", "suspect", "waste"];

/** A function that gives each holder a colour, which is the same in both sections. */
function palette({ trends, lengths }) {
  const colours = new Map();
  const used = { alarm: 0, calm: 0 };
  for (const { path, mark } of [...trends, ...lengths]) {
    const family = FINDING_MARKS.includes(mark) ? "alarm" : "calm";
    if (!colours.has(path)) colours.set(path, `var(--${family}-${used[family]++ % 6})`);
  }
  return (trend) => colours.get(trend.path);
}

const judged = ({ mark, remark }) => meaning(element("b", {}, `${mark[0].toUpperCase()}${mark.slice(1)}.`), ` ${remark}`);

function growthSection(process) {
  const { seconds, rss, trends } = process;
  const title = "Growth by holder";
  if (!seconds) return null;
  if (seconds.length < 2) return section("growth", title, note("One snapshot cannot show growth."));
  const colourOf = palette(process);
  const lines = trends.map((trend) => ({ ...trend, name: [pathLink(trend.path), judged(trend)], colour: colourOf(trend) }));
  if (rss) lines.push({ name: ["RSS of the whole process (dashed)"], seconds, values: rss, colour: "var(--faint)", dashes: "5 4", mark: "RSS" });
  const changes = lines.map((line) => ({ ...line, values: line.values.map((each) => each - line.values[0]) }));
  const rows = lines.map(({ name, values, colour }) => [
    [swatch(colour), ...name],
    size(values[0]),
    size(values.at(-1)),
    change(values.at(-1) - values[0]),
  ]);
  return section(
    "growth",
    title,
    note(trends.length ? "The holders that changed most, since the first snapshot." : "No holder changed in size."),
    changes.some(({ values }) => values.some(Boolean)) ? chart(changes, { height: 240, format: change, label: "Growth over time. The table below has the figures." }) : null,
    table(["Holder", "First", "Last", "Change"], rows),
  );
}

function lengthsSection(process) {
  if (!process.lengths?.length) return null;
  const colourOf = palette(process);
  const figures = process.lengths.map((trend) => {
    const { path, values } = trend;
    const label = `Length from ${number(values[0])} to ${number(values.at(-1))}, and at most ${number(Math.max(...values))}`;
    const colour = colourOf(trend);
    const caption = element("figcaption", {}, swatch(colour), pathLink(path), judged(trend));
    return element("figure", {}, caption, chart([{ ...trend, colour, mark: null }], { height: 150, format: number, label }));
  });
  const about = "How many items each container had between the snapshots. A leak raises the floor. A batch comes back down to it.";
  return section("lengths", "Sampled lengths", note(about), element("div", { class: "figures" }, figures));
}
