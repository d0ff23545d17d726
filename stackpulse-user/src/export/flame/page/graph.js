// Lays out and draws the boxes, and finds the one under the pointer.

import { byId, data } from "./data.js";
import { surface, themed } from "./paint.js";

/** @typedef {import("./boxes.js").Box} Box */
/** @typedef {{box: Box, x: number, width: number}} Placed */

const ROW = 19;
const MIN_WIDTH = 0.5;

export class Graph {
  scroller = byId("scroller");
  canvas = /** @type {HTMLCanvasElement} */ (byId("graph"));
  /** The boxes that are wide enough to see, by depth and from the left. @type {Placed[][]} */
  rows = [];
  zoomDepth = 0;
  /** The box with an outline. @type {Box | undefined} */
  cursor;

  /** @param {(box: Box) => {fill: string, isDim: boolean}} look */
  constructor(look) {
    this.look = look;
    this.scroller.addEventListener("scroll", () => this.draw());
  }

  /** Gives `zoom` the whole width. @param {Box} zoom */
  layOut(zoom) {
    const width = this.scroller.clientWidth;
    const scale = width / zoom.total;
    this.zoomDepth = zoom.depth;
    this.rows = zoom.total > 0 ? zoom.path().map((box) => [{ box, x: 0, width }]) : [];
    for (let row = this.rows.at(-1) ?? []; row.length > 0;) {
      /** @type {Placed[]} */
      const next = [];
      for (const parent of row) {
        let x = parent.x;
        for (const box of parent.box.children) {
          if (box.total * scale >= MIN_WIDTH) next.push({ box, x, width: box.total * scale });
          x += box.total * scale;
        }
      }
      if (next.length > 0) this.rows.push(next);
      row = next;
    }
    byId("extent").style.height = `${this.rows.length * ROW}px`;
    this.draw();
  }

  draw() {
    const { clientWidth, clientHeight, scrollTop } = this.scroller;
    const height = Math.min(clientHeight, this.rows.length * ROW);
    this.canvas.style.height = `${height}px`;
    const context = surface(this.canvas, clientWidth, height);
    context.font = `11.5px ${themed("--mono")}`;
    context.textBaseline = "middle";
    const characterWidth = context.measureText("m").width;
    const ink = themed("--ink");
    const first = Math.floor(scrollTop / ROW);
    for (const { box, x, width } of this.rows.slice(first, first + height / ROW + 2).flat()) {
      const y = box.depth * ROW - scrollTop;
      const { fill, isDim } = this.look(box);
      const isFaded = isDim || box.depth < this.zoomDepth;
      context.globalAlpha = isFaded ? 0.28 : 1;
      context.fillStyle = fill;
      if (width < 6) {
        context.fillRect(x, y, Math.max(width - 0.5, MIN_WIDTH), ROW - 1);
      } else {
        context.beginPath();
        context.roundRect(x, y, width - 1, ROW - 1, 2.5);
        context.fill();
      }
      const room = Math.floor((width - 8) / characterWidth);
      if (room >= 3) {
        context.globalAlpha = isFaded ? 0.7 : 1;
        context.fillStyle = isFaded ? ink : "#1c1917";
        const name = box.name.length > room ? (data.shortNames[box.label] ?? box.name) : box.name;
        const text = name.length > room ? `${name.slice(0, room - 1)}…` : name;
        context.fillText(text, x + 4, y + ROW / 2, width - 8);
      }
    }
  }

  /** Outlines a box, which needs no drawing. @param {Box | undefined} box */
  setCursor(box) {
    this.cursor = box;
    const placed = box && this.rows[box.depth]?.find((it) => it.box === box);
    byId("cursor").hidden = !placed;
    if (!placed) return;
    const area = { left: placed.x, top: box.depth * ROW, width: placed.width, height: ROW - 1 };
    for (const [side, pixels] of Object.entries(area))
      byId("cursor").style.setProperty(side, `${pixels}px`);
  }

  /** @param {MouseEvent} event */
  boxAt(event) {
    const { left, top } = this.scroller.getBoundingClientRect();
    const row = this.rows[Math.floor((event.clientY - top + this.scroller.scrollTop) / ROW)];
    const x = event.clientX - left;
    return row?.find((it) => it.x <= x && x < it.x + it.width)?.box;
  }

  /** The visible box that an arrow key leads to. @param {Box} box @param {string} key */
  neighbour(box, key) {
    if (key === "ArrowUp") return box.parent ?? undefined;
    if (key === "ArrowDown") {
      const below = this.rows[box.depth + 1]?.filter((it) => it.box.parent === box);
      return below?.toSorted((a, b) => b.width - a.width)[0]?.box;
    }
    const row = this.rows[box.depth] ?? [];
    return row[row.findIndex((it) => it.box === box) + (key === "ArrowLeft" ? -1 : 1)]?.box;
  }

  /** Scrolls a box into view, and tells where in the window it is. @param {Box} box */
  reveal(box) {
    const { scroller } = this;
    const y = box.depth * ROW;
    scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, y + ROW - scroller.clientHeight), y);
    const { left, top } = scroller.getBoundingClientRect();
    const x = this.rows[box.depth]?.find((it) => it.box === box)?.x ?? 0;
    return { clientX: left + x, clientY: top + y + ROW / 2 - scroller.scrollTop };
  }
}
