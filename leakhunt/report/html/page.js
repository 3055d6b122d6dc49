// Puts the page together: the verdict and the findings, then the sections of one process.

const SECTIONS = [growthSection, flameSection, footprintSection, generationsSection, pagesSection, arenasSection, typesSection];
const byId = (id) => document.getElementById(id);

function showVerdict({ verdict, headline, findings, notes }) {
  document.title = `leakhunt: ${verdict}`;
  fill(byId("verdict"), { class: verdict }, [verdict.toUpperCase()]);
  byId("headline").append(headline || counted(findings.length, "finding"));
  byId("findings").append(...findings.map(findingCard));
  byId("notes").append(...notes.map((text) => element("li", {}, text)));
}

function findingCard({ word, heading, path, contents, details, stacks }) {
  return element(
    "article",
    { class: word.toLowerCase() },
    element("h2", {}, element("b", {}, word), heading),
    path ? code(path) : null,
    element("p", {}, contents),
    element("dl", {}, details.flatMap(([label, text]) => [element("dt", {}, label), element("dd", {}, text)])),
    stacks.map(wholeStack),
  );
}

function wholeStack([title, frames]) {
  const lines = frames.map((frame) => element("li", {}, code(frame)));
  return element("details", { class: "stack" }, element("summary", {}, `Whole stack, innermost last: ${title}`), element("ol", {}, lines));
}

function showProcess(process) {
  const sections = SECTIONS.map((build) => build(process)).filter(Boolean);
  byId("process").replaceChildren(...sections);
  byId("links").replaceChildren(...sections.map((each) => element("a", { href: `#${each.id}` }, each.firstChild.textContent)));
}

function showProcesses({ processes, processesLeftOut }) {
  if (!processes.length) return;
  const options = processes.map(({ title }) => element("option", {}, title));
  const chooser = element("select", { "aria-label": "Process", onchange: () => showProcess(processes[chooser.selectedIndex]) }, options);
  byId("chooser").append(processes.length > 1 ? chooser : processes[0].title);
  if (processesLeftOut) byId("chooser").append(` and ${processesLeftOut} more, not shown`);
  showProcess(processes[0]);
}

function setTheme(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  byId("theme").textContent = isDark ? "Light theme" : "Dark theme";
  document.dispatchEvent(new Event("themechange"));
}

const report = JSON.parse(byId("content").textContent);
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
byId("theme").addEventListener("click", () => setTheme(!document.documentElement.classList.contains("dark")));
setTheme(prefersDark.matches);
showVerdict(report);
showProcesses(report);
const taken = report.processes.map((process) => `, ${new Date(1000 * process.taken).toLocaleString()}`)[0] ?? "";
document.querySelector("footer").append(`leakhunt ${report.version}${taken}`);
