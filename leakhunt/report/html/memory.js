// The tables of where the memory is, of the collector's generations, and of another runtime's pages.

function footprintSection({ footprint, notWalked, rss }) {
  const total = sum(footprint.map(([, bytes]) => bytes));
  const rows = footprint.map(([name, bytes]) => [name, size(bytes), percent(bytes / total), bar(bytes / total)]);
  const about = `${size(total)} in the last snapshot. ${notWalked ?? ""}`;
  return section("memory", rss ? "RSS" : "Memory", note(about), table(["What", "Size", "Share", ""], rows));
}

function generationsSection({ collector }) {
  if (!collector) return null;
  const { enabled, populations, counters, garbage, unreachable, unreachableBytes } = collector;
  const rows = populations.map(([name, objects, bytes], index) => [
    name,
    number(objects),
    size(bytes),
    ...(counters[index]?.map(number) ?? ["", "", "", ""]),
  ]);
  return section(
    "generations",
    "Generations",
    note(
      `The collector is ${enabled ? "on" : "off"}. gc.garbage has ${counted(garbage, "object")}. `,
      `A full collection would find ${counted(unreachable, "object")}, which pin ${size(unreachableBytes)}.`,
    ),
    table(["Where", "Objects", "Size", "Count", "Threshold", "Runs", "Freed"], rows),
  );
}

function pagesSection({ pages }) {
  if (!pages) return null;
  const rows = pages.map(([slot, page, ...counts]) => [`${slot} B`, `${number(page)} B`, ...counts.map(number)]);
  return section("pages", "Slots and pages", table(["Slot", "Page", "Pages", "Live slots", "Garbage", "Free"], rows));
}
