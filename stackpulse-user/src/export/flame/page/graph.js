// Draws the rows that are in sight, and converts between boxes and places on the screen.

import { ALL } from "./boxes.js";
import { byId } from "./dom.js";
import { Layout, MIN_WIDTH } from "./layout.js";
import { surface, themed } from "./paint.js";

/** @typedef {import("./boxes.js").Box} Box */
/** @typedef {import("./layout.js").Placed} Placed */
/** @typedef {{clientX: number, clientY: number}} Point */

const ROW = 19;
/** The least width of the mark of a match. */
const MARK = 3;

export class Graph {
  scroller = byId("scroller");
  canvas = /** @type {HTMLCanvasElement} */ (byId("graph"));
  layout = new Layout(undefined, 0);
  /** While there is a search. @type {import("./matches.js").Matches | undefined} */
  matches;
  #fillOf;

  /** @param {(box: Box) => string} fillOf */
  constructor(fillOf) {
    this.#fillOf = fillOf;
    this.scroller.addEventListener("scroll", () => this.draw());
  }

  /** @param {Box | undefined} zoom @param {Box} [callers] */
  layOut(zoom, callers) {
    this.layout = new Layout(zoom, this.scroller.clientWidth, callers);
    byId("extent").style.height = `${this.layout.rows.length * ROW}px`;
    this.#fitCanvas();
  }

  #fitCanvas() {
    const height = Math.min(this.scroller.clientHeight, this.layout.rows.length * ROW);
    this.canvas.style.height = `${height}px`;
    return height;
  }

  /** The first row in sight, counted from the root's. */
  get scroll() {
    return Math.round(this.scroller.scrollTop / ROW) - this.layout.rootRow;
  }

  set scroll(row) {
    if (row !== this.scroll) this.scroller.scrollTop = (row + this.layout.rootRow) * ROW;
  }

  /** The value of `scroll` that has the root in the middle. */
  get centred() {
    return -Math.floor(this.scroller.clientHeight / ROW / 2);
  }

  draw() {
    const [{ clientWidth, scrollTop }, { rows, zoom }] = [this.scroller, this.layout];
    const height = this.#fitCanvas();
    const context = surface(this.canvas, clientWidth, height);
    context.font = `11.5px ${themed("--mono")}`;
    context.textBaseline = "middle";
    const pen = { context, ink: themed("--ink"), characterWidth: context.measureText("m").width };
    const first = Math.floor(scrollTop / ROW);
    const shown = rows.slice(first, Math.ceil((scrollTop + height) / ROW));
    shown.forEach((row, index) => {
      for (const placed of row) {
        if (placed.width < MIN_WIDTH) continue;
        const isFaded = placed.box.depth < (zoom?.depth ?? 0) || placed.box.total === 0;
        const isLit = this.matches?.has(placed.box) ?? !isFaded;
        this.#drawBox(pen, placed, (first + index) * ROW - scrollTop, isLit);
      }
    });

    context.globalAlpha = 1;
    context.fillStyle = context.strokeStyle = themed("--accent");
    shown.forEach((row, index) => {
      const edge = index === 0 ? "top" : index === shown.length - 1 ? "bottom" : undefined;
      this.#markMatches(context, row, (first + index) * ROW - scrollTop, edge, height);
    });
  }

  /**
   * @param {{context: CanvasRenderingContext2D, ink: string, characterWidth: number}} pen
   * @param {Placed} placed @param {number} y @param {boolean} isLit
   */
  #drawBox({ context, ink, characterWidth }, { box, x, width }, y, isLit) {
    const isSubject = box.depth === 0 && box.fn !== ALL;
    context.globalAlpha = isLit || isSubject ? 1 : 0.28;
    context.fillStyle = isSubject ? ink : this.#fillOf(box);
    if (width < 6) return context.fillRect(x, y, Math.max(width - 0.5, MIN_WIDTH), ROW - 1);
    context.beginPath();
    context.roundRect(x, y, width - 1, ROW - 1, 2.5);
    context.fill();
    const room = Math.floor((width - 8) / characterWidth);
    if (room < 3) return;
    context.globalAlpha = isLit || isSubject ? 1 : 0.7;
    context.fillStyle = isSubject ? themed("--page") : isLit ? "#1c1917" : ink;
    const short = box.tree.stream.data.shortNames[box.fn];
    const name = box.name.length > room ? (short ?? box.name) : box.name;
    const text = name.length > room ? `${name.slice(0, room - 1)}…` : name;
    context.fillText(text, x + 4, y + ROW / 2, width - 8);
  }

  /**
   * Marks the matches that could be missed: those that are thin, and those beyond the window.
   * @param {CanvasRenderingContext2D} context @param {Placed[]} row @param {number} y
   * @param {"top" | "bottom" | undefined} edge Where in the window the row is, if at an edge.
   * @param {number} height
   */
  #markMatches(context, row, y, edge, height) {
    const { matches } = this;
    if (!matches) return;
    const last = this.scroller.clientWidth - MARK;
    let markedUntil = 0;
    for (const { box, x, width } of row) {
      if (width >= MARK) {
        const isAtEdge = edge === (box.tree.kind === "callers" ? "top" : "bottom");
        if (isAtEdge && !matches.has(box) && matches.reach(box) > 0)
          context.fillRect(x, edge === "top" ? 0 : height - MARK, width - 1, MARK);
      } else if (x >= markedUntil) {
        // Nothing is drawn past a box that is too thin, or past the edge.
        if (width < MIN_WIDTH || edge ? matches.reach(box) === 0 : !matches.has(box)) continue;
        context.fillRect(Math.min(x, last), y, MARK, ROW - 1);
        markedUntil = x + MARK;
      }
    }
  }

  /** Needs no drawing. @param {Box | undefined} box */
  outline(box) {
    const placed = box && this.layout.placeOf(box);
    byId("cursor").hidden = !placed;
    if (!placed) return;
    const top = this.layout.rowOf(box) * ROW;
    const area = { left: placed.x, top, width: placed.width, height: ROW - 1 };
    for (const [side, pixels] of Object.entries(area))
      byId("cursor").style.setProperty(side, `${pixels}px`);
  }

  /** @param {Point} point */
  boxAt({ clientX, clientY }) {
    const { left, top, bottom } = this.scroller.getBoundingClientRect();
    if (clientY < top || clientY >= bottom) return undefined;
    const row = this.layout.rows[Math.floor((clientY - top + this.scroller.scrollTop) / ROW)];
    const x = clientX - left;
    return row?.find((it) => it.x <= x && x < it.x + it.width)?.box;
  }

  /** Where in the window a box is, unless it is out of sight. @param {Box} box */
  pointOf(box) {
    const { left, top, bottom } = this.scroller.getBoundingClientRect();
    const placed = this.layout.placeOf(box);
    const clientY = top + (this.layout.rowOf(box) + 0.5) * ROW - this.scroller.scrollTop;
    const isInSight = placed && top < clientY && clientY < bottom;
    return isInSight ? { clientX: left + placed.x, clientY } : undefined;
  }

  /** Scrolls a box into sight. @param {Box} box @param {number} margin Rows to show around it. */
  reveal(box, margin) {
    const { scrollTop, clientHeight } = this.scroller;
    const [y, room] = [this.layout.rowOf(box) * ROW, Math.min(margin * ROW, clientHeight / 3)];
    this.scroller.scrollTop = Math.min(
      Math.max(scrollTop, y + ROW + room - clientHeight),
      y - room,
    );
  }
}
