// Finds the bars of the flame graph that a name or a path stands for.

// A chain may have millions of links, but no path of bars is so long.
const MOST_LINKS = 1000;

/** The search box. Typing marks the matches, and Enter goes to each in turn. */
class FlameSearch {
  constructor(flames, named, isPruned) {
    Object.assign(this, { flames, isPruned, found: [], nearest: null, visited: null });
    this.named = named.map(([path, row]) => [path, flames.nodes[row]]);
    this.input = element("input", {
      type: "search",
      placeholder: "Find a path, a name or a type",
      "aria-label": "Find a path, a name or a type",
      oninput: () => this.search(),
      onkeydown: (event) => event.key === "Enter" && this.step(event.shiftKey ? -1 : 1),
    });
    this.next = element("button", { type: "button", hidden: "", onclick: () => this.step(1) }, "Next match");
    this.status = element("span", { role: "status" });
    flames.area.addEventListener("drawn", () => this.report());
  }

  search() {
    this.found = findNodes(this.flames.nodes, this.named, this.input.value);
    this.nearest = this.found.length ? null : nearestNode(this.flames.root, this.input.value);
    if (this.nearest) this.found = [this.nearest];
    this.visited = null;
    this.next.hidden = !this.found.length;
    this.flames.mark(this.found);
  }

  step(direction) {
    if (!this.found.length) return;
    const from = this.visited ?? (direction > 0 ? -1 : 0);
    this.visited = (from + direction + this.found.length) % this.found.length;
    this.flames.reveal(this.found[this.visited]);
  }

  /** For a click on a path elsewhere on the page. */
  seek(path) {
    this.input.value = path;
    this.search();
    this.input.closest("section").scrollIntoView();
    this.input.focus();
    this.step(1);
  }

  report() {
    const text = this.input.value.trim() ? this.summary() : "";
    // A screen reader reads it out whenever it is set.
    if (text !== this.status.textContent) this.status.textContent = text;
  }

  summary() {
    const { found, flames } = this;
    if (!found.length) return this.isPruned ? "No match. The smallest holders have no bar of their own." : "No match.";
    if (this.nearest) return "No bar has this whole path. The nearest holder on it is marked.";
    if (found[this.visited] === flames.zoomed) return `Match ${number(this.visited + 1)} of ${number(found.length)}.`;
    const held = size(sum(found.filter((node) => !flames.inside.has(node)).map((node) => node.bytes)));
    const hidden = found.filter((node) => !flames.buttons.has(node)).length;
    const unseen = hidden ? ` Too narrow or outside the zoom: ${number(hidden)}.` : "";
    return `Matches: ${number(found.length)}, holding ${held}.${unseen} Enter goes to each.`;
  }
}

const simplified = (text) => text.toLowerCase().replace(/\s+/g, " ").trim();

/**
 * The nodes that match, with whole names before parts of names, and then the largest first.
 * `named` pairs the paths that the report prints with their nodes. Such a path may differ from the steps of the bars.
 */
function findNodes(nodes, named, text) {
  const wanted = simplified(text);
  if (!wanted) return [];
  const printed = (test) => named.filter(([path]) => test(simplified(path))).map(([, node]) => node);
  const attempts = [
    () => printed((path) => path === wanted).concat(byPath(nodes, wanted)),
    () => byPath(nodes, withLinks(withoutKeys(wanted), MOST_LINKS)),
    // The links of a chain that are all of one type share one bar.
    () => byPath(nodes, withLinks(withoutKeys(wanted), 1)),
    () => printed((path) => path.includes(wanted)),
  ];
  for (const attempt of attempts) {
    const found = attempt();
    if (found.length) return [...new Set(found)];
  }
  return [];
}

/** A path matches where the text ends in its last step. Otherwise all that is inside a match would match too. */
function byPath(nodes, wanted) {
  if (!wanted) return [];
  // A parent comes before its children. Only the ends of paths are kept, since a path may have thousands of steps.
  const ends = new Map();
  const [whole, partial] = [[], []];
  for (const node of nodes) {
    const before = ends.get(node.parent) ?? "";
    const path = before + node.step.toLowerCase();
    ends.set(node, path.slice(-wanted.length));
    const title = node.title.toLowerCase();
    if (!node.parent) continue;
    if (node.step && path.endsWith(wanted)) whole.push(node);
    else if (path.includes(wanted, before.length - wanted.length + 1) || title.includes(wanted)) partial.push(node);
  }
  return [whole, partial].flatMap((found) => found.sort((a, b) => b.bytes - a.bytes));
}

/** With --values a path names a key, but a bar stands for all the values of a dict. A __dict__ has its owner's bar. */
function withoutKeys(path) {
  const key = String.raw`\[(?:b?'(?:[^'\\]|\\.)*'|b?"(?:[^"\\]|\\.)*"|-?\d+)\]`;
  return path
    .replace(new RegExp(String.raw`\.__dict__${key}`, "g"), ".*")
    .replace(new RegExp(key, "g"), "[*]")
    .replace(/\.__dict__$/, "");
}

/** A chain is printed as `.next x 500`, and a long path loses hops at " ... ". This writes out up to `most` links. */
function withLinks(path, most) {
  const links = (link, count) => (link.startsWith("->") ? ` ${link}` : link).repeat(Math.min(parseInt(count.replaceAll(",", "")) || 1, most));
  return path
    .split(/ \.\.\. (?:[\d,]+ more hops \.\.\. )?/)
    .at(-1)
    .replace(/ \((.*?)\) x ([\d,]+|n)\b/g, (_, link, count) => links(link, count))
    .replace(/(\.[^. [\]]+|\[[^[\]]*\]| -> [^ ]+) x ([\d,]+|n)\b/g, (_, link, count) => links(link, count))
    .replace(/ (?=[.[])/g, "")
    .replace(/ +/g, " ");
}

/** The deepest node on the way along a path whose end has no bar. */
function nearestNode(root, text) {
  let [node, rest] = [root, withLinks(withoutKeys(simplified(text)), MOST_LINKS)];
  const leadsOn = ({ step }) => rest.startsWith(step.toLowerCase()) && /^[.[ ]/.test(rest.slice(step.length));
  for (let next; (next = node.children.find(leadsOn)); node = next) rest = rest.slice(next.step.length);
  return node === root ? null : node;
}
