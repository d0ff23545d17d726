// Draws a chart, and the ranges that are chosen on it.

import { surface, themed } from "../paint.js";
import { timeTicks } from "./times.js";

/** @typedef {import("./chart.js").Chart} Chart */
/** @typedef {import("./times.js").Period} Period */

/** Above the columns are the marks, and below them the times. */
const PLOT_TOP = 13;
const PLOT_BOTTOM = 17;
const TICK_ROOM = 100;

export class Plot {
  /** @param {HTMLCanvasElement} canvas @param {Chart} chart */
  constructor(canvas, chart) {
    this.chart = chart;
    this.width = canvas.clientWidth;
    this.floor = canvas.clientHeight - PLOT_BOTTOM;
    this.context = surface(canvas, this.width, canvas.clientHeight);
    this.context.font = "10px system-ui, sans-serif";
    this.highest = Math.max(...chart.data.peaks, ...chart.totals) || 1;
  }

  /** @param {number} ms */
  #x(ms) {
    const [from, to] = this.chart.period;
    return Math.round(((ms - from) / (to - from)) * this.width);
  }

  /** @param {number} rate */
  #y(rate) {
    return this.floor - (rate / this.highest) * (this.floor - PLOT_TOP);
  }

  /** The left edge and the width. None is so short that it vanishes. @param {Period} period */
  #across([from, to]) {
    return [this.#x(from), Math.max(this.#x(to) - this.#x(from), 1)];
  }

  /** @param {Period | null} range @param {Period | null} baseline */
  draw(range, baseline) {
    this.#columns();
    this.#gaps();
    if (range) this.#dimAround(baseline ? [range, baseline] : [range]);
    this.#axes();
    this.#marks();
    if (baseline) this.#frame(baseline, themed("--ink"), [4, 3]);
    if (range) this.#frame(range, themed("--accent"), []);
  }

  #columns() {
    const { context, chart } = this;
    const fills = chart.data.series.map((it) => chart.fill(it.value));
    const faint = themed("--faint");
    chart.data.peaks.forEach((peak, column) => {
      const [left, width] = this.#across(chart.periodOf(column));
      [context.fillStyle, context.globalAlpha] = [faint, 0.4];
      context.fillRect(left, this.#y(peak), width, this.floor - this.#y(peak));
      context.globalAlpha = 1;
      let sum = 0;
      chart.data.series.forEach(({ rates }, at) => {
        const [below, above] = [sum, (sum += rates[column])].map((it) => Math.round(this.#y(it)));
        context.fillStyle = fills[at];
        context.fillRect(left, above, width, below - above);
      });
    });
  }

  #gaps() {
    const { context, chart, floor } = this;
    const [from, to] = chart.period;
    const area = new Path2D();
    // A gap of less than a pixel must not hide the column that it is in.
    const isWide = (/** @type {Period} */ it) => (it[1] - it[0]) * this.width >= to - from;
    for (const gap of chart.data.gaps.filter(isWide)) {
      const [left, width] = this.#across(gap);
      area.rect(left, 0, width, floor);
    }
    context.save();
    context.clip(area);
    context.fillStyle = themed("--page");
    context.fillRect(0, 0, this.width, floor);
    context.strokeStyle = themed("--line");
    context.beginPath();
    for (let x = 0; x < this.width + floor; x += 7) {
      context.moveTo(x, 0);
      context.lineTo(x - floor, floor);
    }
    context.stroke();
    context.restore();
    context.fillStyle = themed("--faint");
    for (const gap of [...chart.data.gaps, ...chart.data.folderGaps.flatMap((it) => it[1])]) {
      const [left, width] = this.#across(gap);
      context.fillRect(left, floor, width, 2);
    }
  }

  /** @param {Period[]} periods */
  #dimAround(periods) {
    const { context } = this;
    const edges = periods.map((it) => this.#across(it)).toSorted((a, b) => a[0] - b[0]);
    [context.fillStyle, context.globalAlpha] = [themed("--panel"), 0.55];
    let start = 0;
    for (const [left, width] of [...edges, [this.width, 0]]) {
      if (left > start) context.fillRect(start, 0, left - start, this.floor);
      start = Math.max(start, left + width);
    }
    context.globalAlpha = 1;
  }

  #axes() {
    const { context, chart, floor } = this;
    const [faint, panel] = [themed("--faint"), themed("--panel")];
    context.fillStyle = faint;
    for (const [ms, text] of timeTicks(chart.period, this.width / TICK_ROOM)) {
      const x = this.#x(ms);
      context.fillRect(x, floor, 1, 5);
      if (x + 4 + context.measureText(text).width < this.width)
        context.fillText(text, x + 4, floor + PLOT_BOTTOM - 4);
    }
    if (chart.data.series.length === 0)
      return context.fillText("No samples in this time", 8, floor / 2);
    const unit = 10 ** Math.floor(Math.log10(this.highest));
    const step = [0.5, 1, 2, 5].map((it) => it * unit).find((it) => this.highest / it < 4) ?? unit;
    for (let rate = step; rate <= this.highest; rate += step) {
      const [y, text] = [Math.round(this.#y(rate)), chart.describeRate(rate)];
      [context.fillStyle, context.globalAlpha] = [faint, 0.25];
      context.fillRect(0, y, this.width, 1);
      [context.fillStyle, context.globalAlpha] = [panel, 0.85];
      context.fillRect(0, y - 6, context.measureText(text).width + 8, 13);
      [context.fillStyle, context.globalAlpha] = [faint, 1];
      context.fillText(text, 4, y + 4);
    }
  }

  #marks() {
    const { context } = this;
    context.fillStyle = themed("--ink");
    for (const x of new Set(this.chart.data.marks.map((it) => this.#x(it.atMs)))) {
      context.fill(new Path2D(`M${x - 3.5} 2h8l-4 7z`));
      context.globalAlpha = 0.3;
      context.fillRect(x, 9, 1, this.floor - 9);
      context.globalAlpha = 1;
    }
  }

  /** Around the period, so that a narrow one stays in sight. @param {Period} period @param {string} stroke @param {number[]} dashes */
  #frame(period, stroke, dashes) {
    const [{ context }, [left, width]] = [this, this.#across(period)];
    Object.assign(context, { strokeStyle: stroke, lineWidth: dashes.length > 0 ? 1 : 2 });
    context.setLineDash(dashes);
    const margin = width < 4 ? 3 : 1;
    context.strokeRect(left - margin, 1, width + 2 * margin, this.floor - 1);
    context.setLineDash([]);
    context.lineWidth = 1;
  }
}
