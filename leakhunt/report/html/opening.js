// What a page opens with: a verdict and its findings, or a command's own sentences and tables.

function showVerdict({ verdict, headline, findings, notes }) {
  document.title = `leakhunt: ${verdict}`;
  fill(byId("title"), { class: verdict }, [verdict.toUpperCase()]);
  byId("headline").append(headline || counted(findings.length, "finding"));
  byId("opening").append(...findings.map(findingCard));
  byId("notes").append(...notes.map((text) => element("li", {}, prose(text))));
}

function findingCard({ word, heading, path, contents, details, stacks }) {
  const listed = details.flatMap(([label, text, isProse]) => [element("dt", {}, label), element("dd", {}, isProse ? prose(text) : text)]);
  return element(
    "article",
    { class: word.toLowerCase() },
    element("h2", {}, element("b", {}, word), heading),
    path ? pathLink(path) : null,
    element("p", {}, contents),
    element("dl", {}, listed),
    stacks.map(wholeStack),
  );
}

function wholeStack([title, frames]) {
  const lines = frames.map((frame) => element("li", {}, code(frame)));
  return element("details", { class: "stack" }, element("summary", {}, `Whole stack, innermost last: ${title}`), element("ol", {}, lines));
}

function showOverview({ title, lead, curve, tables }) {
  document.title = `leakhunt: ${title}`;
  byId("title").append(title);
  const sentences = lead.map((text) => element("p", { class: "lead" }, prose(text)));
  fill(byId("opening"), {}, [sentences, curve ? curveSection(curve) : null, tables.map(tableSection)]);
}

function curveSection({ seconds, values, marked, mark }) {
  const about = `The highest reading is ${size(Math.max(...values))}.`;
  const options = { height: 240, format: size, label: `RSS over time. ${about}`, instant: { seconds: marked, text: mark } };
  return section("curve", "RSS over time", note(about), chart([{ seconds, values, colour: "var(--calm-0)" }], options));
}

function tableSection({ caption, headings, isText, rows, rowsLeftOut }, index) {
  const cells = rows.map((row) => row.map((cell, column) => (isText[column] ? pathLink(cell) : cell)));
  const listing = rows.length ? table(headings, cells, isText) : note("None.");
  return section(`table-${index}`, caption, listing, rowsLeftOut ? note(`${counted(rowsLeftOut, "more row")} left out.`) : null);
}
