// Puts the page together: its opening, the menu of processes, and the sections of the one that is chosen.

const SECTIONS = [growthSection, lengthsSection, flameSection, footprintSection, generationsSection, pagesSection, arenasSection, typesSection];
const report = JSON.parse(byId("content").textContent);
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
// These live in the tab's history. That outlasts a reload, and works where a file is allowed no storage.
const choices = { process: 0, isDark: null, ...history.state };
const remember = () => history.replaceState(choices, "");

function choose(changed) {
  Object.assign(choices, changed);
  remember();
}

function showProcess(index) {
  const process = report.processes[index];
  choose({ process: index });
  const sections = SECTIONS.map((build) => build(process)).filter(Boolean);
  byId("links").replaceChildren(...sections.map((each) => element("a", { href: `#${each.id}` }, each.firstChild.textContent)));
  for (const each of sections) each.firstChild.append(" ", element("span", { class: "whose" }, process.label));
  byId("process").replaceChildren(...sections);
  if (byId("menu")) byId("menu").selectedIndex = index;
}

function showProcesses({ processes, processesLeftOut }) {
  if (!processes.length) return byId("chooser").parentNode.remove();
  const entries = processes.map(({ label, interpreter, outcome }) => (outcome ? `${label}: ${outcome}` : `${label}, ${interpreter}`));
  const onchange = (event) => showProcess(event.target.selectedIndex);
  const menu = element("select", { id: "menu", autocomplete: "off", onchange }, entries.map((text) => element("option", {}, text)));
  const only = `${processes[0].label}, ${processes[0].interpreter}`;
  fill(byId("chooser"), {}, processes.length > 1 ? [element("label", { for: "menu" }, "Process"), menu] : [only]);
  if (processesLeftOut) byId("chooser").append(element("span", {}, `and ${processesLeftOut} more, not shown`));
  // The file may have been written again since the choice was made, with fewer processes.
  showProcess(choices.process in processes ? choices.process : 0);
}

const printsPath = (process, path) => process.flames.named.some(([each]) => each === path);

/** A path that some process has a bar for is a link to that bar. */
function pathLink(path) {
  if (!report.processes.some((process) => printsPath(process, path))) return code(path);
  function onclick(event) {
    event.preventDefault();
    if (!printsPath(report.processes[choices.process], path)) showProcess(report.processes.findIndex((each) => printsPath(each, path)));
    byId("flame").dispatchEvent(new CustomEvent("seek", { detail: path }));
  }
  return element("a", { href: "#flame", class: "path", title: "Show it in the flame graph", onclick }, code(path));
}

const isDark = () => choices.isDark ?? prefersDark.matches;

function showTheme() {
  document.documentElement.classList.toggle("dark", isDark());
  byId("theme").textContent = isDark() ? "Light theme" : "Dark theme";
  document.dispatchEvent(new Event("themechange"));
}

prefersDark.addEventListener("change", showTheme);
byId("theme").addEventListener("click", () => {
  choose({ isDark: !isDark() });
  showTheme();
});
// A link to a section makes a new entry in the history, which starts with no choices.
addEventListener("popstate", remember);
showTheme();
(report.verdict ? showVerdict : showOverview)(report);
showProcesses(report);
const taken = report.processes.map((process) => `, ${new Date(1000 * process.taken).toLocaleString()}`)[0] ?? "";
document.querySelector("footer").append(`leakhunt ${report.version}${taken}`);
