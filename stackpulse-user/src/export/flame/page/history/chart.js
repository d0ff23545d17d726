// A chart's data, and what can be said of its columns.

import { element } from "../dom.js";
import { isDark } from "../paint.js";
import { describePeriod, MINUTE_MS } from "./times.js";

/** @typedef {import("./times.js").Period} Period */

/**
 * @typedef {object} ChartData As `history/chart.rs` and `serve/answer.rs` write it.
 * @property {Period} extent Of the whole history.
 * @property {string} stream
 * @property {string} title What the stream measures.
 * @property {string} unit
 * @property {boolean} isLevel Whether values are what was held, and not amounts for each second.
 * @property {boolean} hasWaits
 * @property {boolean} hasWakers
 * @property {string[]} knownStreams Those at the ends of the history.
 * @property {string[]} streams Those in the chart's time.
 * @property {number} fromMs
 * @property {number} stepMs The width of a column.
 * @property {number} peakMs That of the steps within a column, of which the busiest is its peak.
 * @property {{value: string | null, rates: number[]}[]} series The last can be the sum of the rest.
 * @property {number[]} peaks
 * @property {number[]} peakSteps Which step of each column that is.
 * @property {Period[]} gaps When nothing was recorded.
 * @property {[string, Period[]][]} folderGaps The same for each of several folders.
 * @property {Mark[]} marks
 * @property {Record<string, string[]>} labels Some values of each key.
 * @property {string[]} warnings
 */

/** @typedef {{atMs: number, host: string, service: string, path: string, before: string, after: string}} Mark */

/** Far apart, in this order, also for the commoner kinds of colour blindness. */
const SERIES_HUES = [211, 28, 163, 340, 48, 265, 95, 190, 5, 300, 135, 235];
const LISTED_MARKS = 4;

export class Chart {
  /** @param {ChartData} data @param {Chart} [last] Values keep the colours that they had there. */
  constructor(data, last) {
    this.data = data;
    this.columns = data.peaks.length;
    /** @type {Period} */
    this.period = [data.fromMs, data.fromMs + this.columns * data.stepMs];
    this.totals = data.peaks.map((_, at) => data.series.reduce((sum, it) => sum + it.rates[at], 0));
    const values = data.series.map((it) => it.value);
    /** @type {(number | undefined)[]} */
    const kept = values.map((value) => last?.hues.get(value));
    const free = SERIES_HUES.filter((hue) => !kept.includes(hue));
    /** @type {Map<string | null, number | undefined>} */
    this.hues = new Map(values.map((it, at) => [it, it ? (kept[at] ?? free.shift()) : undefined]));
  }

  /** @param {string | null} value */
  fill(value) {
    const hue = this.hues.get(value);
    if (hue === undefined) return `hsl(220 8% ${value === null ? 68 : 52}%)`;
    const isLater = SERIES_HUES.indexOf(hue) >= SERIES_HUES.length / 2;
    return `hsl(${hue} ${isDark() ? 52 : 66}% ${(isDark() ? 52 : 56) + (isLater ? 12 : 0)}%)`;
  }

  /** @param {number} column @param {number} [last] @returns {Period} */
  periodOf(column, last = column) {
    const { fromMs, stepMs } = this.data;
    return [fromMs + column * stepMs, fromMs + (last + 1) * stepMs];
  }

  /** The busiest step of all, if anything was sampled. @returns {Period | undefined} */
  highestPeak() {
    const { peaks, peakSteps, peakMs } = this.data;
    const column = peaks.indexOf(Math.max(...peaks));
    const from = this.periodOf(column)[0] + peakSteps[column] * peakMs;
    return peaks[column] > 0 ? [from, from + peakMs] : undefined;
  }

  /** `12.5 CPUs`, `3.4 MB/s`. @param {number} rate */
  describeRate(rate) {
    const { unit, stream, isLevel } = this.data;
    const number = (/** @type {number} */ value) => String(Number(value.toPrecision(3)));
    if (unit === "nanoseconds") return `${number(rate / 1e9)} ${stream === "cpu" ? "CPUs" : "s/s"}`;
    const power = Math.min(4, Math.floor(Math.log10(Math.max(rate, 1)) / 3));
    const prefix = ["", "k", "M", "G", "T"][power];
    const suffix = `${prefix}${unit === "bytes" ? "B" : ""}${isLevel ? "" : "/s"}`;
    return `${number(rate / 1000 ** power)} ${suffix}`;
  }

  /** @param {number} column @param {Period} near The marks in this time are told. */
  describeColumn(column, near) {
    const { series, peaks, peakMs, stepMs, gaps, folderGaps, marks } = this.data;
    const [from, to] = this.periodOf(column);
    const missing = (/** @type {Period[]} */ periods) =>
      periods.reduce(
        (sum, it) => sum + Math.max(Math.min(it[1], to) - Math.max(it[0], from), 0),
        0,
      );
    /** @param {string} name @param {number} rate @param {...Node} before */
    const row = (name, rate, ...before) => {
      const amount = element("span", "share", this.describeRate(rate));
      return element("div", "row", ...before, element("span", "name", name), amount);
    };
    const note = (/** @type {string} */ text) => element("div", "note", text);
    const title = element("b", "", describePeriod([from, to]));
    if (missing(gaps) >= stepMs) return [title, note("Nothing was recorded")];

    const rows = series
      .filter((it) => it.rates[column] > 0)
      .toSorted((a, b) => b.rates[column] - a.rates[column])
      .map(({ value, rates }) => row(seriesName(value), rates[column], this.swatch(value)));
    const changes = marks.filter((it) => near[0] <= it.atMs && it.atMs < near[1]);
    const absent = folderGaps.filter(([, periods]) => missing(periods) > missing(gaps));
    return [
      title,
      ...rows,
      row("total", this.totals[column]),
      ...(peakMs === MINUTE_MS && peakMs < stepMs ? [row("busiest minute", peaks[column])] : []),
      ...(missing(gaps) > 0 ? [note("A part of this time was not recorded")] : []),
      ...absent.slice(0, LISTED_MARKS).map(([folder]) => note(`A gap in ${folder}`)),
      ...changes.slice(0, LISTED_MARKS).map((it) => note(describeMark(it))),
      ...(changes.length > LISTED_MARKS ? [note(`and ${changes.length - LISTED_MARKS} more`)] : []),
    ];
  }

  /** @param {string | null} value */
  swatch(value) {
    const swatch = element("span", "swatch");
    swatch.style.setProperty("--paint", this.fill(value));
    return swatch;
  }
}

/** @param {string | null} value */
export function seriesName(value) {
  return value === null ? "all others" : value || "without a value";
}

/** @param {Mark} mark */
function describeMark({ atMs, host, service, path, before, after }) {
  const time = new Date(atMs).toLocaleTimeString(undefined, { hourCycle: "h23" });
  const place = host ? `${service} on ${host}` : service;
  return `▼ ${time} new build of ${path} in ${place}: ${before.slice(0, 10)} → ${after.slice(0, 10)}`;
}
