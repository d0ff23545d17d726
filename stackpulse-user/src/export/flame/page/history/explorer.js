// Asks the server for the chart and the graph of each view, and turns gestures into the next view.

import { ALL } from "../boxes.js";
import { byId } from "../dom.js";
import { pageViewer } from "../main.js";
import { Brush } from "./brush.js";
import { Chart } from "./chart.js";
import { formatQuery, parseQuery } from "./query.js";
import { Server } from "./server.js";
import { describePeriod, MINUTE_MS } from "./times.js";
import { streamsOf, Toolbar } from "./toolbar.js";

/** @typedef {import("./query.js").Query} Query */
/** @typedef {import("./times.js").Period} Period */

const CHART_ZOOM = 4;
const MIN_CHART_MS = 10_000;
/** A history that ended less than this before it was asked for is still being written. */
const LIVE_MS = 2 * MINUTE_MS;

class Explorer {
  #server = new Server(() => this.#reload());
  #brush = new Brush(
    (chosen, gesture) => this.#choose(chosen, gesture),
    () => this.#zoomIn(),
  );
  #toolbar = new Toolbar({
    choose: (changes, gesture) => this.#choose(changes, gesture),
    showStream: (stream) => this.#showStream(stream),
    showLast: (length) => this.#showLast(length),
    awaitBaseline: () => this.#brush.awaitBaseline(),
    download: (format) => this.#download(format),
  });
  /** The queries that were sent last. @type {{chart?: string, graph?: string}} */
  #asked = {};
  #isLive = false;
  #viewer;

  /** @param {import("../viewer.js").Viewer} viewer */
  constructor(viewer) {
    this.#viewer = viewer;
    // The captions are of the graph. Above the chart they would move it whenever they grow.
    byId("timeline").before(byId("history"), byId("captions"));
    const actions = {
      "zoom-in": () => this.#zoomIn(),
      "zoom-out": () => this.#zoomOut(),
      peak: () => this.#choose({ range: this.#brush.chart?.highestPeak() ?? null }),
      follow: () => this.#toggleFollow(),
    };
    for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
    /** @type {Record<string, () => void>} */
    const keys = {
      "+": actions["zoom-in"],
      "=": actions["zoom-in"],
      "-": actions["zoom-out"],
      p: actions.peak,
      o: actions.follow,
      f: () => this.#toolbar.condition.focus(),
      r: () => this.#reload(),
      s: () => this.#nextStream(),
    };
    // On the body, so that it comes before the keys of the exported page.
    document.body.addEventListener("keydown", (event) => {
      const isPlain = !(event.ctrlKey || event.metaKey || event.altKey || event.isComposing);
      if (!isPlain || !keys[event.key] || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      event.stopPropagation();
      keys[event.key]();
    });
    new MutationObserver(() => this.#showChoices()).observe(document.documentElement, {
      attributeFilter: ["class"],
    });
    viewer.onShow = () => this.#update();
    this.#update();
  }

  get #query() {
    return parseQuery(this.#viewer.steps.view.query);
  }

  /** @param {Partial<Query>} changes @param {string} [gesture] */
  #choose(changes, gesture) {
    const query = { ...this.#query, ...changes };
    // The URL is to show the same later, when the history has moved on.
    if (query.baseline) query.range ??= query.chart ?? this.#brush.chart?.data.extent ?? null;
    const before = this.#viewer.steps.view.before && Boolean(query.baseline);
    this.#viewer.go({ query: formatQuery(query), before }, gesture);
  }

  #reload() {
    this.#asked = {};
    this.#update();
  }

  #update() {
    const [{ stream }, query] = [this.#viewer.steps.view, this.#query];
    const { where, by, follow, baseline, show } = query;
    const chart = formatQuery({ range: query.chart, where, stream, by, follow });
    const graph = formatQuery({ range: query.range ?? query.chart, baseline, where, stream, show });
    const last = this.#asked;
    if (chart === last.chart && graph === last.graph) return;
    this.#asked = { chart, graph };
    const json = (/** @type {Response} */ response) => response.json();
    if (chart !== last.chart)
      void this.#server.ask("chart", chart, json, (it) => this.#showChart(it), [byId("chart")]);
    const parts = [byId("captions"), ...document.querySelectorAll("main")];
    if (graph !== last.graph)
      void this.#server.ask("graph", graph, json, (it) => this.#showGraph(it, query), parts);
    this.#showChoices();
  }

  #showChoices() {
    const query = this.#query;
    this.#brush.show(query);
    this.#toolbar.show(query, this.#viewer.steps.view.stream, this.#brush.chart);
  }

  /** @param {import("./chart.js").ChartData} data */
  #showChart(data) {
    this.#isLive = Math.abs(Date.now() - data.extent[1]) < LIVE_MS;
    this.#brush.chart = new Chart(data, this.#brush.chart);
    this.#showChoices();
  }

  /** @param {{data: import("../stream.js").Data, caveats: string[], isLevel: boolean}} answer @param {Query} query */
  #showGraph({ data, caveats, isLevel }, { range, chart, baseline }) {
    const [before, shown] = [baseline, range ?? chart].map((period) =>
      period ? describePeriod(period) : "The whole history",
    );
    /** @param {string} caption @param {string} period */
    const dated = (caption, period) =>
      caption.replace(/: (.*)/, (_, rest) =>
        isLevel ? `: the end of ${period}` : `: ${period} · ${rest}`,
      );
    const [first, second, third] = data.captions;
    data.captions = data.comparison
      ? [first, dated(second, before), dated(third, shown)]
      : [`${shown} · ${isLevel ? `${data.total} held at its end` : first}`];
    data.caveats.push(...caveats);
    this.#viewer.replace(data);
  }

  /** @returns {Period | undefined} */
  get #extent() {
    const extent = this.#brush.chart?.data.extent;
    return extent && [extent[0], Math.ceil((this.#isLive ? Date.now() : extent[1]) / 1000) * 1000];
  }

  /** @param {number} length */
  #showLast(length) {
    // Before the first chart has come, the history is taken to go on.
    const end = this.#extent?.[1] ?? Date.now();
    /** @type {Period | null} */
    const chart = length < Infinity ? [end - length, end] : null;
    const { range } = this.#query;
    const isInSight = !chart || (range && range[1] > chart[0]);
    this.#asked = {};
    this.#choose(isInSight ? { chart } : { chart, range: null, baseline: null });
  }

  /** Has the chart show so long a time around a period. @param {Period} period @param {number} length */
  #centre([from, to], length) {
    const [first, last] = this.#extent ?? [0, Infinity];
    if (length >= last - first) return this.#choose({ chart: null });
    const start = Math.min(Math.max((from + to - length) / 2, first), last - length);
    const [rounded, width] = [start, length].map((ms) => Math.round(ms / 1000) * 1000);
    this.#choose({ chart: [rounded, rounded + Math.max(width, MIN_CHART_MS)] });
  }

  #zoomIn() {
    const { range, baseline, chart } = this.#query;
    const shown = chart ?? this.#extent;
    if (!shown) return;
    const length = shown[1] - shown[0];
    if (!range) return this.#centre(shown, length / CHART_ZOOM);
    /** @type {Period} */
    const both = [
      Math.min(range[0], (baseline ?? range)[0]),
      Math.max(range[1], (baseline ?? range)[1]),
    ];
    // With some time around what is chosen, as long as that gets closer.
    for (const period of [both, range]) {
      const roomy = CHART_ZOOM * (period[1] - period[0]);
      if (roomy < 0.9 * length) return this.#centre(period, roomy);
    }
    this.#choose({ chart: range });
  }

  #zoomOut() {
    const { chart } = this.#query;
    if (chart) this.#centre(chart, CHART_ZOOM * (chart[1] - chart[0]));
  }

  /** Of the box at the cursor or of the zoom, else of the function that is found or the hottest. */
  #toggleFollow() {
    const { follow } = this.#query;
    const box = [this.#viewer.cursor.box, this.#viewer.zoom].find((it) => it && it.fn !== ALL);
    const next = box?.name ?? (follow || this.#viewer.hottestMatch()) ?? "";
    this.#choose({ follow: next === follow ? "" : next });
  }

  #nextStream() {
    const [chart, { stream }] = [this.#brush.chart, this.#viewer.steps.view];
    const names = streamsOf(chart);
    const next = names[(names.indexOf(stream || (chart?.data.stream ?? "")) + 1) % names.length];
    if (names.length > 1) this.#showStream(next);
  }

  /** @param {string} stream */
  #showStream(stream) {
    this.#viewer.go({ stream, query: formatQuery({ ...this.#query, show: "" }) });
  }

  /** @param {string} format */
  #download(format) {
    const { range, chart, baseline, where, show } = this.#query;
    const stream = this.#viewer.steps.view.stream || this.#brush.chart?.data.stream;
    const query = formatQuery({ range: range ?? chart, baseline, where, stream, show, format });
    const read = async (/** @type {Response} */ response) => {
      const name = response.headers.get("content-disposition")?.split('"')[1] ?? "";
      return new File([await response.blob()], name, { type: "application/octet-stream" });
    };
    void this.#server.ask("export", query, read, (file) => {
      const href = URL.createObjectURL(file);
      Object.assign(document.createElement("a"), { href, download: file.name }).click();
      setTimeout(() => URL.revokeObjectURL(href), MINUTE_MS);
    });
  }
}

export const pageExplorer = new Explorer(pageViewer);
