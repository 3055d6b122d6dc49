// The table of types, which can be searched and sorted.

const TYPES_AT_FIRST = 25;
const TYPE_COLUMNS = [
  { heading: "Type", value: ([name]) => name.toLowerCase(), cell: ([name]) => code(name), direction: 1 },
  { heading: "Objects", value: ([, objects]) => objects, cell: ([, objects]) => number(objects), direction: -1 },
  { heading: "Size", value: ([, , bytes]) => bytes, cell: ([, , bytes]) => size(bytes), direction: -1 },
  { heading: "Each", value: ([, objects, bytes]) => bytes / objects, cell: ([, objects, bytes]) => size(bytes / objects), direction: -1 },
];

function typesSection({ types }) {
  let [sorted, direction, limit] = [TYPE_COLUMNS[2], -1, TYPES_AT_FIRST];
  const search = element("input", { type: "search", placeholder: "Search types", "aria-label": "Search types", oninput: update });
  const totals = element("span", { "aria-live": "polite" });
  const more = element("button", { type: "button", onclick: showAll }, "Show all");
  const headings = TYPE_COLUMNS.map((column) =>
    element("th", { scope: "col" }, element("button", { type: "button", onclick: () => sortBy(column) }, column.heading)),
  );
  const listing = table(headings, []);

  function showAll() {
    limit = Infinity;
    update();
    // The button is now hidden, so the focus goes to the first of the rows that it brought.
    fill(listing.querySelector("tbody").rows[TYPES_AT_FIRST], { tabindex: -1 }, []).focus();
  }

  function sortBy(column) {
    [sorted, direction] = [column, column === sorted ? -direction : column.direction];
    update();
  }

  function update() {
    const wanted = search.value.trim().toLowerCase();
    const found = types.filter(([name]) => name.toLowerCase().includes(wanted));
    found.sort((a, b) => direction * ((sorted.value(a) > sorted.value(b)) - (sorted.value(a) < sorted.value(b))));
    setRows(listing, found.slice(0, limit).map((type) => TYPE_COLUMNS.map(({ cell }) => cell(type))));
    const order = direction > 0 ? "ascending" : "descending";
    headings.forEach((heading, index) => heading.setAttribute("aria-sort", TYPE_COLUMNS[index] === sorted ? order : "none"));
    const [objects, bytes] = [1, 2].map((index) => sum(found.map((type) => type[index])));
    totals.textContent = `${counted(found.length, "type")}, ${counted(objects, "object")}, ${size(bytes)}`;
    more.hidden = found.length <= limit;
  }

  update();
  const about = note("Objects' own sizes, without what they hold.");
  return section("types", "Types", about, element("div", { class: "controls" }, search, totals), listing, more);
}
