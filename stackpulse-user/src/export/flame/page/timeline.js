// Activity over time, on which a range is selected.

import { byId, data } from "./data.js";
import { colour, PAINTS, surface, themed } from "./paint.js";

const AXIS_HEIGHT = 15;
const TICK_SECONDS = [0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 300, 600, 1800, 3600, 21600, 86400];

const sliceSeconds = () => data.sliceNs / 1e9;
const sliceCount = () => Math.max(data.slices.length, Math.floor(data.durationNs / data.sliceNs));

/** Seconds from the start; in a long profile, the time of day. @param {number} seconds */
function moment(seconds) {
  const span = sliceCount() * sliceSeconds();
  if (span < 600) return `${Number(seconds.toFixed(2))} s`;
  const date = new Date(data.startMs + seconds * 1000);
  return span < 86400 ? date.toLocaleTimeString() : date.toLocaleString();
}

export class Timeline {
  canvas = /** @type {HTMLCanvasElement} */ (byId("timeline"));
  /** The selected slices. */
  from = 0;
  to = sliceCount();
  /** For each slice, its weight by the paint of the innermost frame. @type {number[][]} */
  bars = [];

  /** @param {() => void} onSelect */
  constructor(onSelect) {
    const select = (/** @type {number} */ from, /** @type {number} */ to) => {
      if (from === this.from && to === this.to) return;
      [this.from, this.to] = [from, to];
      onSelect();
    };
    let anchor = 0;
    this.canvas.addEventListener("pointerdown", (event) => {
      this.canvas.setPointerCapture(event.pointerId);
      anchor = event.offsetX;
      select(0, sliceCount());
    });
    this.canvas.addEventListener("pointermove", (event) => {
      if (!this.canvas.hasPointerCapture(event.pointerId) || Math.abs(event.offsetX - anchor) < 3)
        return;
      const [a, b] = [anchor, event.offsetX].map((x) => this.sliceAt(x));
      select(Math.min(a, b), Math.max(a, b) + 1);
    });
    this.canvas.addEventListener("keydown", (event) => {
      const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!direction) return;
      event.stopPropagation();
      const step = direction * Math.ceil(sliceCount() / 50);
      if (event.shiftKey || !this.isNarrowed()) {
        const to = this.isNarrowed() ? this.to + step : Math.abs(step);
        select(this.from, Math.min(Math.max(to, this.from + 1), sliceCount()));
      } else {
        const shift = Math.min(Math.max(step, -this.from), sliceCount() - this.to);
        select(this.from + shift, this.to + shift);
      }
    });
  }

  /** @param {number} x */
  sliceAt(x) {
    return Math.min(
      Math.max(Math.floor((x / this.canvas.clientWidth) * sliceCount()), 0),
      sliceCount() - 1,
    );
  }

  isNarrowed() {
    return this.to - this.from < sliceCount();
  }

  clear() {
    [this.from, this.to] = [0, sliceCount()];
  }

  /** The selection in seconds, which mean the same in every stream. */
  range() {
    return this.isNarrowed() ? [this.from, this.to].map((it) => it * sliceSeconds()) : undefined;
  }

  /** Selects the slices that cover a range. @param {number[] | undefined} range */
  setRange(range) {
    this.clear();
    if (!range) return;
    const [from, to] = range.map((seconds) => seconds / sliceSeconds());
    if (from < this.to) [this.from, this.to] = [Math.floor(from), Math.min(Math.ceil(to), this.to)];
  }

  describe() {
    return `${moment(this.from * sliceSeconds())} to ${moment(this.to * sliceSeconds())}`;
  }

  /** @param {boolean[]} threads */
  measure(threads) {
    const paints = Object.keys(PAINTS);
    const labelPaints = data.paints.map((paint) => paints.indexOf(paint));
    const entryPaints = data.entryNodes.map((node) => labelPaints[data.nodeLabels[node]]);
    this.bars = data.slices.map((slice) => {
      const bar = paints.map(() => 0);
      for (let at = 0; at < slice.length; at += 2) {
        if (threads[data.entryThreads[slice[at]]]) bar[entryPaints[slice[at]]] += slice[at + 1];
      }
      return bar;
    });
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const context = surface(this.canvas, width, height);
    const [step, floor] = [width / sliceCount(), height - AXIS_HEIGHT];
    const tallest = Math.max(...this.bars.map((bar) => bar.reduce((a, b) => a + b)));
    const fills = Object.keys(PAINTS).map((paint) => colour(paint));
    this.bars.forEach((bar, slice) => {
      context.globalAlpha = this.from <= slice && slice < this.to ? 1 : 0.25;
      const [left, right] = [slice, slice + 1].map((edge) => Math.round(edge * step));
      let y = floor;
      bar.forEach((weight, paint) => {
        const rise = (weight / tallest) * (floor - 5);
        context.fillStyle = fills[paint];
        context.fillRect(left, (y -= rise), right - left - (step > 5 ? 1 : 0), rise);
      });
    });

    context.globalAlpha = 1;
    context.font = "10px system-ui, sans-serif";
    context.fillStyle = themed("--faint");
    const span = sliceCount() * sliceSeconds();
    const tick = TICK_SECONDS.find((seconds) => (seconds / span) * width > 110) ?? span / 6;
    for (let seconds = 0; seconds < span - tick / 4; seconds += tick) {
      const x = Math.round((seconds / span) * width);
      context.fillRect(x, floor, 1, 4);
      context.fillText(moment(seconds), x + 4, height - 4);
    }
    if (this.isNarrowed()) {
      context.strokeStyle = themed("--accent");
      context.lineWidth = 2;
      context.strokeRect(this.from * step, 1, (this.to - this.from) * step, floor - 1);
    }
  }
}
