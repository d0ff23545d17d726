// The fields, menus and legend around the chart.

import { button, byId, element } from "../dom.js";
import { seriesName } from "./chart.js";
import { DAY_MS, HOUR_MS, localField } from "./times.js";

/** @typedef {import("./chart.js").Chart} Chart */
/** @typedef {import("./query.js").Query} Query */
/** @typedef {import("./times.js").Period} Period */

/**
 * @typedef {object} ToolActions
 * @property {(changes: Partial<Query>, gesture?: string) => void} choose
 * @property {(name: string) => void} showStream
 * @property {(lengthMs: number) => void} showLast
 * @property {() => void} awaitBaseline
 * @property {(format: string) => void} download
 */

const PRESETS = { "1h": HOUR_MS, "6h": 6 * HOUR_MS, "1d": DAY_MS, "7d": 7 * DAY_MS, All: Infinity };
/** @type {Record<string, (range: Period) => Period>} */
const BASELINES = {
  "the hour before": ([from]) => [from - HOUR_MS, from],
  "as long, just before": ([from, to]) => [2 * from - to, from],
  "the day before": ([from, to]) => [from - DAY_MS, to - DAY_MS],
  "the week before": ([from, to]) => [from - 7 * DAY_MS, to - 7 * DAY_MS],
};
const DRAG_BASELINE = "a range that I drag (Shift+drag)";
const NO_BASELINE = "no comparison";
/** By their names for `export --format`. A comparison has the first two. */
const DOWNLOADS = {
  flamegraph: "Flame graph (.html)",
  svg: "Static graph (.svg)",
  folded: "Folded stacks",
  "folded-libraries": "Folded, with libraries",
  pprof: "pprof",
  firefox: "Firefox Profiler",
  speedscope: "speedscope",
  otlp: "OTLP",
  pgo: "For Go's compiler",
  spool: "Spool",
};

export class Toolbar {
  #ends = ["range-from", "range-to"].map((id) => /** @type {HTMLInputElement} */ (byId(id)));
  condition = /** @type {HTMLInputElement} */ (byId("condition"));
  /** @type {Query | undefined} */
  #query;
  /** @type {Chart | undefined} */
  #chart;
  #actions;

  /** @param {ToolActions} actions */
  constructor(actions) {
    this.#actions = actions;
    for (const [text, length] of Object.entries(PRESETS))
      byId("presets").append(button("", () => actions.showLast(length), text));
    onPick("stack-by", (by) => actions.choose({ by: by === "service" ? "" : by }));
    onPick("compare", (choice) => this.#compare(choice));
    onPick("show", (show) => actions.choose({ show }));
    onPick("download", actions.download);
    for (const field of this.#ends) field.addEventListener("change", () => this.#takeEnds());
    this.condition.addEventListener("input", (event) => {
      // A pick from the list is no keystroke.
      const isPicked = !(event instanceof InputEvent) || event.inputType.includes("Replacement");
      if (isPicked && !this.condition.value.endsWith("=")) this.#takeCondition();
      this.condition.setCustomValidity("");
      this.#suggest();
    });
    byId("filter").addEventListener("submit", (event) => {
      event.preventDefault();
      this.#takeCondition();
    });
    // In a field, a key is that field's.
    byId("history").addEventListener("keydown", (event) => {
      if (!(event.target instanceof Element && event.target.matches("input, select"))) return;
      event.stopPropagation();
      if (event.key === "Escape") byId("chart").focus();
    });
  }

  /** What the graph shows. */
  get #range() {
    return this.#query?.range ?? this.#query?.chart ?? this.#chart?.data.extent;
  }

  /** @param {string} choice */
  #compare(choice) {
    const range = this.#range;
    if (choice === DRAG_BASELINE) this.#actions.awaitBaseline();
    else if (choice === NO_BASELINE) this.#actions.choose({ baseline: null });
    else if (range) this.#actions.choose({ range, baseline: BASELINES[choice](range) });
  }

  #takeEnds() {
    const [from, to] = this.#ends.map((field) => new Date(field.value).getTime());
    if (from >= 0 && from < to) this.#actions.choose({ range: [from, to] }, "fields");
  }

  #takeCondition() {
    const condition = this.condition.value.trim().replace(/\s*=\s*/, "=");
    if (condition.indexOf("=") < 1) {
      this.condition.setCustomValidity("Write key=value, such as host=web-1");
      this.condition.reportValidity();
      return;
    }
    this.condition.value = "";
    this.#keep(condition);
  }

  /** @param {string} condition */
  #keep(condition) {
    this.#actions.choose({ where: [...new Set([...(this.#query?.where ?? []), condition])] });
  }

  /** The keys, and once one is typed, its values. */
  #suggest() {
    const labels = new Map(Object.entries(this.#chart?.data.labels ?? {}));
    const [key, value] = this.condition.value.split("=");
    const texts =
      value === undefined
        ? [...labels.keys()].map((it) => `${it}=`)
        : (labels.get(key) ?? []).map((it) => `${key}=${it}`);
    byId("conditions").replaceChildren(...texts.map((text) => new Option("", text)));
  }

  /** @param {Query} query @param {string} stream @param {Chart | undefined} chart */
  show(query, stream, chart) {
    [this.#query, this.#chart] = [query, chart];
    const { choose, showStream } = this.#actions;
    const { where, follow, baseline } = query;
    const without = (/** @type {string} */ gone) => where.filter((it) => it !== gone);
    refill("chips", [
      ...where.map((it) => button("", () => choose({ where: without(it) }), it)),
      ...(follow ? [button("", () => choose({ follow: "" }), `over time: ${follow}`)] : []),
    ]);
    byId("follow").ariaPressed = String(Boolean(follow));
    Object.assign(byId("show"), {
      value: query.show,
      hidden: !query.show && !chart?.data.hasWaits,
    });
    byId("show-blame").hidden = !chart?.data.hasWakers;
    this.#ends.forEach((field, end) => {
      if (field !== document.activeElement && this.#range)
        field.value = localField(Math[end ? "ceil" : "floor"](this.#range[end] / 1000) * 1000);
    });
    const choices = [...Object.keys(BASELINES), DRAG_BASELINE, ...(baseline ? [NO_BASELINE] : [])];
    const compared = baseline ? "Compared with…" : "Compare with…";
    fillMenu("compare", compared, Object.fromEntries(choices.map((it) => [it, it])));
    const formats = Object.entries(DOWNLOADS).slice(0, baseline ? 2 : undefined);
    fillMenu("download", "Download…", Object.fromEntries(formats));

    const by = query.by || "service";
    const keys = [...new Set(["service", by, ...Object.keys(chart?.data.labels ?? {})])].toSorted();
    byId("stack-by").replaceChildren(...keys.map((it) => new Option(it, it, false, it === by)));
    const streams = streamsOf(chart).map((name) => {
      const radio = button("", () => showStream(name), name);
      const isShown = name === (stream || chart?.data.stream);
      return Object.assign(radio, { role: "radio", ariaChecked: String(isShown) });
    });
    refill("history-streams", streams);
    this.#suggest();
    if (chart) this.#showLegend(chart, by);
  }

  /** @param {Chart} chart @param {string} by */
  #showLegend(chart, by) {
    const { series, marks, gaps, peakMs, stepMs, warnings } = chart.data;
    const values = series.map(({ value }) => {
      const keep = () => this.#keep(`${by}=${value}`);
      const choice = button("", keep, chart.swatch(value), seriesName(value));
      return Object.assign(choice, { disabled: value === null, title: "Keep only this" });
    });
    const notes = [
      peakMs < stepMs && "grey: busiest minute",
      marks.length > 0 && "▼ new build",
      gaps.length > 0 && "hatched: not recorded",
      warnings.length > 0 && "⚠ some spools could not be read whole",
      "drag selects · Shift+drag compares · double click zooms",
    ];
    const note = element("span", "note", notes.filter(Boolean).join(" · "));
    refill("series", [...values, Object.assign(note, { title: warnings.join("\n") })]);
  }
}

/** @param {Chart | undefined} chart */
export function streamsOf(chart) {
  return chart ? [...new Set([...chart.data.knownStreams, ...chart.data.streams])] : [];
}

/** @param {string} id @param {(value: string) => void} pick */
function onPick(id, pick) {
  const menu = /** @type {HTMLSelectElement} */ (byId(id));
  menu.addEventListener("change", () => {
    const { value } = menu;
    if (menu.options[0].disabled) menu.selectedIndex = 0;
    pick(value);
  });
}

/** A menu of actions, which shows its title. @param {string} id @param {string} title @param {Record<string, string>} texts */
function fillMenu(id, title, texts) {
  const head = Object.assign(new Option(title, "", true, true), { disabled: true });
  const options = [head, ...Object.entries(texts).map(([value, text]) => new Option(text, value))];
  // A menu that is open would close.
  if (byId(id).textContent !== options.map((it) => it.text).join(""))
    byId(id).replaceChildren(...options);
}

/** Replaces a row of buttons, and leaves the focus in its place. @param {string} id @param {HTMLElement[]} children */
function refill(id, children) {
  const focused = [...byId(id).children].findIndex((it) => it === document.activeElement);
  byId(id).replaceChildren(...children);
  if (focused >= 0) (children[focused] ?? children.at(-1) ?? byId("chart")).focus();
}
