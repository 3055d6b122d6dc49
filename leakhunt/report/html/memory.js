// The tables of where the memory is, of the collector's generations, and of another runtime's pages.

function footprintSection({ footprint: { rows, notWalked, health }, pages }) {
  const total = sum(rows.map(([, , bytes]) => bytes));
  const cells = rows.map(([name, means, bytes]) => [[name, meaning(means)], size(bytes), percent(bytes / total), bar(bytes / total)]);
  const about = pages ? `${size(total)} in all.` : `RSS is the memory that the process has in RAM: ${size(total)}. ${notWalked ?? ""}`;
  return section("memory", pages ? "Memory" : "RSS", healthLine(health), note(about), table(["What", "Size", "Share", ""], cells));
}

function generationsSection({ collector }) {
  if (!collector) return null;
  const { populations, counters, aboutCounters, fullCollection, health } = collector;
  const rows = populations.map(([name, means, objects, bytes], index) => [
    [name, meaning(means)],
    number(objects),
    size(bytes),
    ...(counters[index]?.map(number) ?? ["", "", "", ""]),
  ]);
  return section(
    "generations",
    "Generations",
    healthLine(health),
    note("Reference counts free most objects. The collector frees those in cycles. ", fullCollection),
    table(["Where", "Objects", "Size", "Count", "Threshold", "Runs", "Freed"], rows),
    note(aboutCounters),
  );
}

function pagesSection({ pages }) {
  if (!pages) return null;
  const rows = pages.map(([slot, page, ...counts]) => [`${slot} B`, `${number(page)} B`, ...counts.map(number)]);
  return section("pages", "Slots and pages", table(["Slot", "Page", "Pages", "Live slots", "Garbage", "Free"], rows, []));
}
