// The map of pymalloc: a square for each arena, and in it a cell for each pool.

const MAP = { side: 8, gap: 6, wantedHeight: 420, smallestCell: 2, largestCell: 10, firstCharacter: 65 };
const NEARLY_EMPTY = 2;

function poolColour(tenths) {
  if (tenths > NEARLY_EMPTY) return `color-mix(in srgb, var(--pool-full) ${percent(tenths / 10)}, var(--steady))`;
  return tenths ? "var(--pool-sparse)" : "var(--steady)";
}

function arenasSection({ arenas, pages }) {
  const title = "Arenas and pools";
  if (!arenas) return pages ? null : section("arenas", title, note("This process does not use pymalloc."));
  const { count, arenaSize, poolSize, used, shown } = arenas;
  const key = [[0, "free"], [NEARLY_EMPTY, `up to ${percent(NEARLY_EMPTY / 10)} full`], [5, "half full"], [10, "over 90% full"]];
  const legend = key.map(([tenths, text]) => element("span", {}, swatch(poolColour(tenths)), text));
  const map = new ArenaMap(arenas);
  return section(
    "arenas",
    title,
    note(
      `${counted(count, "arena")} of ${number(arenaSize / 1024)} KiB, ${percent(used / (count * arenaSize))} in use. `,
      `Each cell is a pool of ${poolSize / 1024} KiB. An arena goes back to the system only when all its pools are free. `,
      shown.length < count ? `The map has an even sample of ${number(shown.length)}.` : null,
    ),
    element("div", { class: "controls" }, legend),
    map.area,
    map.readout,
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
    const inUse = `${percent(share)} in use, in ${counted(sum([...pools.values()]), "pool")}`;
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
