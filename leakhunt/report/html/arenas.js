// The map of pymalloc: a square for each arena, and in it a cell for each pool.

const MAP = { side: 8, gap: 6, wantedHeight: 420, smallestCell: 2, largestCell: 10, firstCharacter: 65 };
const NEARLY_EMPTY = 2;

function poolColour(tenths) {
  if (tenths > NEARLY_EMPTY) return `color-mix(in srgb, var(--pool-full) ${percent(tenths / 10)}, var(--steady))`;
  return tenths ? "var(--pool-sparse)" : "var(--steady)";
}

// Each kind of pool, by the tenths of it that are in use.
const POOL_KINDS = [
  { from: 0, to: 0, name: "free", means: "It can take objects of any small size." },
  {
    from: 1,
    to: NEARLY_EMPTY,
    name: `up to ${percent(NEARLY_EMPTY / 10)} full`,
    means: "A few objects keep it, and its arena, from being freed. Many such pools are fragmentation.",
  },
  { from: NEARLY_EMPTY + 1, to: 9, name: "partly full", means: "Its free blocks can take only objects of its own size." },
  { from: 10, to: 10, name: "over 90% full", means: "Next to nothing is wasted." },
];

function arenasSection({ arenas, pages }) {
  const title = "Arenas and pools";
  if (!arenas) return pages ? null : section("arenas", title, note("This process does not use pymalloc."));
  const { count, arenaSize, poolSize, largestBlock, poolsByTenths, health, shown } = arenas;
  const rows = POOL_KINDS.map(({ from, to, name, means }) => {
    const pools = sum(poolsByTenths.slice(from, to + 1));
    return [[swatch(poolColour((from + to) / 2)), name, meaning(means)], number(pools), percent(pools / sum(poolsByTenths))];
  });
  const map = new ArenaMap(arenas);
  return section(
    "arenas",
    title,
    healthLine(health),
    note(
      `Python keeps objects of up to ${largestBlock} B in arenas, and has ${number(count)} of ${number(arenaSize / 1024)} KiB. `,
      `Each square is an arena, and each cell a pool of ${poolSize / 1024} KiB for objects of one size. `,
      "An arena goes back to the system only when all its pools are free. ",
      shown.length < count ? `The map has an even sample of ${number(shown.length)}.` : null,
    ),
    map.area,
    map.readout,
    table(["Pool", "Pools", "Share"], rows),
  );
}

class ArenaMap {
  constructor({ shown, arenaSize, alignment }) {
    const decode = (text) => [...text].map((each) => each.charCodeAt(0) - MAP.firstCharacter);
    this.arenas = shown.map(([address, used, tenths, classes]) => ({
      address,
      share: used / arenaSize,
      tenths: decode(tenths),
      blockSizes: decode(classes).map((sizeClass) => (sizeClass + 1) * alignment),
    }));
    this.chosen = 0;
    this.canvas = element("canvas", {
      tabindex: 0,
      role: "application",
      "aria-label": "Map of arenas. The arrow keys choose one.",
      onkeydown: (event) => this.press(event),
      onmousemove: (event) => this.point(event),
    });
    this.cursor = element("div", { class: "cursor" });
    this.area = element("div", { class: "map" }, this.canvas, this.cursor);
    this.readout = element("p", { class: "readout", "aria-live": "polite" });
    whenSized(this.area, () => this.draw());
    document.addEventListener("themechange", () => this.area.isConnected && this.draw());
  }

  draw() {
    const width = this.area.clientWidth;
    const fitting = Math.floor((Math.sqrt((width * MAP.wantedHeight) / this.arenas.length) - MAP.gap) / MAP.side);
    const cell = Math.min(Math.max(fitting, MAP.smallestCell), MAP.largestCell);
    this.pitch = cell * MAP.side + MAP.gap;
    this.columns = Math.max(Math.floor(width / this.pitch), 1);
    const height = Math.ceil(this.arenas.length / this.columns) * this.pitch;
    Object.assign(this.canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    Object.assign(this.canvas.style, { width: `${width}px`, height: `${height}px` });
    const pen = this.canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const filled = cell > 4 ? cell - 1 : cell;
    for (let level = 0; level <= 10; level++) {
      // A canvas cannot read the style sheet's variables.
      this.canvas.style.color = poolColour(level);
      pen.fillStyle = getComputedStyle(this.canvas).color;
      this.arenas.forEach(({ tenths }, index) => {
        const [left, top] = this.corner(index);
        tenths.forEach((each, pool) => {
          if (each === level) pen.fillRect(left + (pool % MAP.side) * cell, top + Math.floor(pool / MAP.side) * cell, filled, filled);
        });
      });
    }
    this.choose(this.chosen);
  }

  corner(index) {
    return [(index % this.columns) * this.pitch + MAP.gap / 2, Math.floor(index / this.columns) * this.pitch + MAP.gap / 2];
  }

  choose(index) {
    if (!(index in this.arenas)) return;
    const { address, share, tenths, blockSizes } = this.arenas[(this.chosen = index)];
    const [left, top] = this.corner(index).map((each) => `${each - MAP.gap / 2}px`);
    Object.assign(this.cursor.style, { left, top, width: `${this.pitch}px`, height: `${this.pitch}px` });
    const pools = new Map();
    blockSizes.forEach((bytes, pool) => tenths[pool] && pools.set(bytes, (pools.get(bytes) ?? 0) + 1));
    const listed = [...pools].sort((a, b) => b[1] - a[1]).map(([bytes, count]) => `${count}\u00a0of\u00a0${bytes}\u00a0B`);
    const inUse = `${percent(share)} in use, in ${sum([...pools.values()])} of its ${tenths.length} pools`;
    this.readout.replaceChildren("Arena at ", code(address), `: ${inUse}. By block size: ${listed.join(", ") || "none"}.`);
  }

  point({ offsetX, offsetY }) {
    const column = Math.floor(offsetX / this.pitch);
    if (column < this.columns) this.choose(Math.floor(offsetY / this.pitch) * this.columns + column);
  }

  press(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -this.columns, ArrowDown: this.columns }[event.key];
    if (!step) return;
    this.choose(this.chosen + step);
    event.preventDefault();
  }
}
