// The chart's canvas: what the pointer and the arrow keys do on it.

import { byId } from "../dom.js";
import { Plot } from "./plot.js";

/** @typedef {import("./chart.js").Chart} Chart */
/** @typedef {import("./times.js").Period} Period */
/** @typedef {{range: Period | null, baseline: Period | null}} Chosen */

/** A mark is told this many pixels around it. */
const MARK_REACH = 5;
/** An arrow key moves by this part of the chart, or with Ctrl by one column. */
const KEY_STEP = 1 / 60;

export class Brush {
  canvas = /** @type {HTMLCanvasElement} */ (byId("chart"));
  /** @type {Chart | undefined} */
  chart;
  /** @type {Chosen} */
  #chosen = { range: null, baseline: null };
  /** @type {{column: number, side: keyof Chosen, period: Period} | undefined} */
  #drag;

  /**
   * @param {(chosen: Partial<Chosen>, gesture?: string) => void} choose @param {() => void} zoomIn
   */
  constructor(choose, zoomIn) {
    const { canvas } = this;
    canvas.addEventListener("pointerdown", ({ button, pointerId, offsetX, shiftKey }) => {
      if (button !== 0 || !this.chart) return;
      canvas.setPointerCapture(pointerId);
      const column = this.#columnAt(offsetX);
      const side = shiftKey || canvas.classList.contains("compares") ? "baseline" : "range";
      this.#drag = { column, side, period: this.chart.periodOf(column) };
    });
    canvas.addEventListener("pointermove", ({ offsetX }) => this.#move(offsetX));
    canvas.addEventListener("pointerup", () => {
      const drag = this.#drag;
      this.#drag = undefined;
      canvas.classList.remove("compares");
      if (drag && !this.#isClickInRange(drag)) choose({ [drag.side]: drag.period });
      this.draw();
    });
    canvas.addEventListener("pointercancel", () => {
      this.#drag = undefined;
      this.draw();
    });
    canvas.addEventListener("pointerleave", () => (byId("chart-tip").hidden = true));
    canvas.addEventListener("dblclick", zoomIn);
    canvas.addEventListener("keydown", (event) => {
      const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if ((!direction && event.key !== "Enter") || event.altKey || event.metaKey) return;
      event.stopPropagation();
      event.preventDefault();
      if (direction) choose({ range: this.#stepped(direction, event) }, "chart");
      else zoomIn();
    });
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  /** That leaves the range as it is, so that a double click zooms in on it. @param {{side: string, period: Period}} drag */
  #isClickInRange({ side, period: [from, to] }) {
    const { range } = this.#chosen;
    const isClick = side === "range" && to - from === this.chart?.data.stepMs;
    return isClick && range && range[0] <= from && to <= range[1];
  }

  /** @param {number} x */
  #columnAt(x) {
    const count = this.chart?.columns ?? 1;
    return Math.min(Math.max(Math.floor((x / this.canvas.clientWidth) * count), 0), count - 1);
  }

  /** @param {number} x */
  #move(x) {
    const [chart, drag, column] = [this.chart, this.#drag, this.#columnAt(x)];
    if (!chart) return;
    if (drag) {
      drag.period = chart.periodOf(Math.min(drag.column, column), Math.max(drag.column, column));
      this.draw();
    }
    const [tip, width] = [byId("chart-tip"), this.canvas.clientWidth];
    const near = chart.periodOf(this.#columnAt(x - MARK_REACH), this.#columnAt(x + MARK_REACH));
    tip.replaceChildren(...chart.describeColumn(column, near));
    tip.hidden = false;
    const left = x < width / 2 ? x + 18 : x - 18 - tip.offsetWidth;
    tip.style.left = `${Math.min(Math.max(left, 0), width - tip.offsetWidth)}px`;
  }

  /** The range after an arrow key has moved it, or its end. @param {number} direction @param {KeyboardEvent} event @returns {Period | null} */
  #stepped(direction, { shiftKey, ctrlKey }) {
    if (!this.chart) return null;
    const [{ columns, data, period }, { range }] = [this.chart, this.#chosen];
    const step = (ctrlKey ? 1 : Math.ceil(columns * KEY_STEP)) * data.stepMs;
    if (!range)
      return direction > 0 ? [period[0], period[0] + step] : [period[1] - step, period[1]];
    const [from, to] = range;
    if (shiftKey)
      return [from, Math.max(Math.min(to + direction * step, period[1]), from + data.stepMs)];
    const shift = Math.min(Math.max(direction * step, period[0] - from), period[1] - to);
    return [from + shift, to + shift];
  }

  /** @param {Chosen} chosen */
  show(chosen) {
    this.#chosen = chosen;
    byId("chart-tip").hidden = true;
    this.draw();
  }

  /** The next drag chooses what to compare with. */
  awaitBaseline() {
    this.canvas.classList.add("compares");
    this.canvas.focus();
  }

  draw() {
    const dragged = this.#drag && { [this.#drag.side]: this.#drag.period };
    const { range, baseline } = { ...this.#chosen, ...dragged };
    if (this.chart) new Plot(this.canvas, this.chart).draw(range, baseline);
  }
}
