// The flame graph: holders from the top down, each as wide as what it holds.

const FLAME = { rowHeight: 24, narrowest: 3, narrowestNamed: 28 };
const growthColour = (share) => `color-mix(in srgb, var(${share < 0 ? "--shrank" : "--grew"}) ${percent(Math.abs(share))}, var(--steady))`;

function flameSection({ flames: { rows, named, isCompared, isPruned } }) {
  const flames = new Flames(rows);
  const search = new FlameSearch(flames, named, isPruned);
  const widths = element(
    "select",
    { onchange: () => flames.weighBy(widths.value) },
    element("option", { value: "bytes" }, "size"),
    flames.root.gains ? element("option", { value: "gains" }, "growth") : null,
  );
  const key = [[-1, "shrank"], [0, "steady"], [0.25, "a little is new"], [1, "all is new"]];
  const legend = isCompared ? key.map(([share, text]) => element("span", {}, swatch(growthColour(share)), text)) : [];
  const built = section(
    "flame",
    "Retained memory",
    note("Each object counts once, under its best path. Click or Enter zooms in, Escape zooms out, and the arrow keys move."),
    element("div", { class: "controls" }, search.input, search.next, search.status),
    element("div", { class: "controls" }, element("label", {}, "Width by ", widths), flames.reset, legend),
    flames.area,
    flames.readout,
  );
  flames.area.addEventListener("drawn", () => (widths.value = flames.measure));
  return fill(built, { onseek: (event) => search.seek(event.detail) }, []);
}

class Flames {
  constructor(rows) {
    this.nodes = [];
    for (const [parentRow, step, title, objects, bytes, grown, gains] of rows) {
      const parent = this.nodes[parentRow];
      const node = { parent, step, title, objects, bytes, grown, gains, children: [], depth: parent ? parent.depth + 1 : 0 };
      parent?.children.push(node);
      this.nodes.push(node);
    }
    this.root = this.zoomed = this.current = this.nodes[0];
    this.measure = "bytes";
    this.matches = this.inside = this.above = new Set();
    this.buttons = new Map();
    this.area = element("div", { class: "flames", role: "group", "aria-label": "Flame graph", onkeydown: (event) => this.press(event) });
    this.readout = element("p", { class: "readout", "aria-live": "polite" });
    this.reset = element("button", { type: "button", onclick: () => this.zoom(this.root) }, "Reset zoom");
    whenSized(this.area, () => this.draw());
  }

  weighBy(measure) {
    this.measure = measure;
    this.zoomed = this.current = this.root;
    this.draw();
  }

  /** Notes the matches, all that is inside them, and all that is on the way to them. */
  mark(found) {
    [this.matches, this.inside, this.above] = [new Set(found), new Set(), new Set()];
    for (const node of this.nodes) if (this.matches.has(node.parent) || this.inside.has(node.parent)) this.inside.add(node);
    for (const node of [...this.nodes].reverse()) if (this.matches.has(node) || this.above.has(node)) this.above.add(node.parent);
    this.draw();
  }

  /** Zooms to a node however narrow it is, and leaves the focus where it was. */
  reveal(node) {
    // By growth, nothing inside a steady holder would have a width.
    if (!node[this.measure]) this.measure = "bytes";
    this.zoomed = this.current = node;
    this.draw();
    this.buttons.get(node).scrollIntoView({ block: "nearest" });
  }

  roleOf(node) {
    if (this.matches.has(node)) return "match";
    if (this.above.has(node)) return "above";
    return this.matches.size && !this.inside.has(node) ? "faded" : "";
  }

  zoom(node) {
    this.zoomed = this.current = node;
    this.draw();
    this.buttons.get(node).focus({ preventScroll: true });
  }

  draw() {
    const hadFocus = this.area.contains(document.activeElement);
    this.buttons = new Map();
    for (const node of lineage(this.zoomed)) this.place(node, 0, this.area.clientWidth);
    this.placeChildren(this.zoomed, 0, this.area.clientWidth);
    const depth = Math.max(...[...this.buttons.keys()].map((node) => node.depth));
    this.area.style.height = `${(depth + 1) * FLAME.rowHeight}px`;
    this.area.replaceChildren(...this.buttons.values());
    this.reset.disabled = this.zoomed === this.root;
    this.select(this.buttons.has(this.current) ? this.current : this.zoomed);
    if (hadFocus) this.buttons.get(this.current).focus({ preventScroll: true });
    this.area.dispatchEvent(new Event("drawn"));
  }

  placeChildren(node, left, width) {
    for (const child of node.children.sort((a, b) => b[this.measure] - a[this.measure])) {
      const share = (width * child[this.measure]) / node[this.measure];
      if (!(share >= FLAME.narrowest)) return;
      this.place(child, left, share);
      this.placeChildren(child, left, share);
      left += share;
    }
  }

  place(node, left, width) {
    const share = node.grown / Math.max(node.bytes, node.bytes - node.grown, 1);
    // The square root makes a small share of growth visible.
    const background = growthColour(Math.sign(share) * Math.sqrt(Math.abs(share)));
    const attributes = {
      type: "button",
      tabindex: -1,
      class: this.roleOf(node),
      "aria-label": `${node.title}, ${size(node.bytes)}`,
      style: { left: `${left}px`, width: `${width}px`, top: `${node.depth * FLAME.rowHeight}px`, background },
      onclick: () => this.zoom(node),
      onfocus: () => this.select(node),
      onmousemove: () => this.describe(node),
    };
    const amount = this.measure === "gains" ? change(node.gains) : size(node.bytes);
    this.buttons.set(node, element("button", attributes, width < FLAME.narrowestNamed ? null : `${node.title} (${amount})`));
  }

  /** Only one bar is a stop for the Tab key. */
  select(node) {
    this.buttons.get(this.current)?.setAttribute("tabindex", -1);
    this.buttons.get((this.current = node)).setAttribute("tabindex", 0);
    this.describe(node);
  }

  describe(node) {
    const path = lineage(node).map((each) => each.step).join("");
    const amount = `${size(node.bytes)}, ${percent(node.bytes / this.root.bytes)} of all`;
    const parts = [node.parent ? `${counted(node.objects, "object")} holding ${amount}` : size(node.bytes)];
    if (node.grown) parts.push(`${change(node.grown)} since the first snapshot`);
    this.readout.replaceChildren(code(path || "all"), element("br"), parts.join("; "));
  }

  press(event) {
    const node = this.current;
    const row = [...this.buttons.keys()].filter((each) => each.depth === node.depth);
    const moves = {
      ArrowUp: node.parent,
      ArrowDown: node.children.find((child) => this.buttons.has(child)),
      ArrowLeft: row[row.indexOf(node) - 1],
      ArrowRight: row[row.indexOf(node) + 1],
    };
    if (event.key === "Escape") this.zoom(this.zoomed.parent ?? this.root);
    else if (event.key in moves) this.buttons.get(moves[event.key])?.focus();
    else return;
    event.preventDefault();
  }
}

/** From the root down to the node. */
function lineage(node) {
  const nodes = [];
  for (let each = node; each; each = each.parent) nodes.push(each);
  return nodes.reverse();
}
