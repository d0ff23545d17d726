// Gives each box its row, and its place in that.

/** @typedef {import("./boxes.js").Box} Box */
/** @typedef {{box: Box, x: number, width: number}} Placed */

/** A narrower box is not drawn, and its children are not placed. */
export const MIN_WIDTH = 0.5;

/** The rows by depth, when `zoom` has the whole width. @param {Box} zoom @param {number} width */
function rowsOf(zoom, width) {
  /** @type {Placed[][]} */
  const rows = zoom.path().map((box) => [{ box, x: 0, width }]);
  if (zoom.total === 0) return zoom.parent ? rows : [];
  const scale = width / zoom.total;
  for (let depth = zoom.depth; depth < rows.length; depth++) {
    /** @type {Placed[]} */
    const next = [];
    for (const parent of rows[depth]) {
      if (parent.width < MIN_WIDTH) continue;
      let x = parent.x;
      for (const box of parent.box.children) {
        if (box.total > 0) next.push({ box, x, width: box.total * scale });
        x += box.total * scale;
      }
    }
    if (next.length > 0) rows.push(next);
  }
  return rows;
}

export class Layout {
  /** From the top, and each from the left. @type {Placed[][]} */
  rows = [];
  rootRow = 0;

  /**
   * @param {Box | undefined} zoom @param {number} width
   * @param {Box} [callers] The root of those above the root. A zoom shows its own side alone.
   */
  constructor(zoom, width, callers) {
    this.zoom = zoom;
    if (!zoom) return;
    const rows = rowsOf(zoom, width);
    const isInCallers = zoom.tree.kind === "callers";
    const upwards = isInCallers ? rows : callers && !zoom.parent ? rowsOf(callers, width) : [];
    const above = upwards.slice(1).toReversed();
    this.rootRow = above.length;
    this.rows = above.concat(isInCallers ? rows.slice(0, 1) : rows);
  }

  /** @param {Box} box */
  rowOf(box) {
    return this.rootRow + (box.tree.kind === "callers" ? -box.depth : box.depth);
  }

  /** @param {Box} box */
  placeOf(box) {
    return this.rows[this.rowOf(box)]?.find((it) => it.box === box);
  }

  /** The visible box that an arrow key leads to. @param {Box} box @param {string} key */
  neighbour(box, key) {
    const from = this.placeOf(box);
    if (!from) return undefined;
    const down = { ArrowUp: -1, ArrowDown: 1 }[key] ?? 0;
    const row = this.rows[this.rowOf(box) + down]?.filter((it) => it.width >= MIN_WIDTH) ?? [];
    if (down === 0) return row[row.indexOf(from) + (key === "ArrowLeft" ? -1 : 1)]?.box;
    const overlap = (/** @type {Placed} */ { x, width }) =>
      Math.min(x + width, from.x + from.width) - Math.max(x, from.x);
    const touching = row.filter((it) => overlap(it) > MIN_WIDTH / 2);
    return touching.toSorted((a, b) => overlap(b) - overlap(a))[0]?.box;
  }
}
