// All that the user has chosen, and its form in the URL's fragment.

/**
 * @typedef {object} View
 * @property {string} query What only a server can select, as `history/query.js` writes it.
 * @property {string} stream Its name, or nothing for the first.
 * @property {import("./sums.js").Span | null} range In seconds, which every stream understands.
 * @property {Threads} threads
 * @property {boolean} before Whether the earlier side of a comparison sets the widths.
 * @property {boolean} invert
 * @property {string} around The function whose callers and callees are shown, if any.
 * @property {string[]} zoom The codes of the functions on the way to the box that is zoomed.
 * @property {boolean} zoomsCallers Whether that way leads through the callers of `around`.
 * @property {string} search
 * @property {boolean} byTotal Whether the list ranks functions with their callees.
 * @property {string} lanes "1" to show the threads' lanes, "0" to hide them, or nothing.
 * @property {Pane} pane
 * @property {number} scroll The first row in sight, counted from the root's.
 */

/** @typedef {"" | "none" | "lines" | "instructions"} Pane What is shown of the zoomed frame's code. */
/** @typedef {{only: boolean, names: string[]}} Threads Only these, or all but these. */

/** @type {Pane[]} */
const PANES = ["none", "lines", "instructions"];
const QUERY_KEYS = new Set(["chart", "range", "baseline", "where", "by", "follow", "show"]);

/** @type {View} */
export const FIRST_VIEW = {
  query: "",
  stream: "",
  range: null,
  threads: { only: false, names: [] },
  before: false,
  invert: false,
  around: "",
  zoom: [],
  zoomsCallers: false,
  search: "",
  byTotal: false,
  lanes: "",
  pane: "",
  scroll: 0,
};

/** @type {Partial<View>} */
export const NO_ZOOM = { zoom: [], zoomsCallers: false };

/** @param {View} view */
export function toFragment(view) {
  const { only, names } = view.threads;
  const fields = {
    stream: view.stream,
    from: view.range && String(view.range[0]),
    to: view.range && String(view.range[1]),
    before: view.before && "1",
    invert: view.invert && "1",
    function: view.around,
    search: view.search,
    sort: view.byTotal && "total",
    [view.zoomsCallers ? "callers" : "zoom"]: view.zoom.join("."),
    lanes: view.lanes,
    code: view.pane,
    scroll: view.scroll && String(view.scroll),
  };
  const parameters = new URLSearchParams();
  for (const [key, value] of Object.entries(fields)) if (value) parameters.append(key, value);
  for (const name of only && names.length === 0 ? [""] : names)
    parameters.append(only ? "thread" : "without", name);
  // The colons of times need no escape, and people read them.
  return [view.query.replaceAll("%3A", ":"), parameters.toString()].filter(Boolean).join("&");
}

/** What makes no sense is left at its default. @param {string} fragment @returns {View} */
export function fromFragment(fragment) {
  const parameters = new URLSearchParams(fragment.replace(/^#/, ""));
  const text = (/** @type {string} */ key) => parameters.get(key) ?? "";
  const [from, to] = [Number(text("from")), Number(text("to") || Infinity)];
  const only = parameters.has("thread");
  return {
    query: String(new URLSearchParams([...parameters].filter(([key]) => QUERY_KEYS.has(key)))),
    stream: text("stream"),
    range: from >= 0 && from < to && (from > 0 || to < Infinity) ? [from, to] : null,
    threads: { only, names: parameters.getAll(only ? "thread" : "without").filter(Boolean) },
    before: parameters.has("before"),
    invert: parameters.has("invert"),
    around: text("function"),
    zoom: (text("callers") || text("zoom")).split(".").filter(Boolean),
    zoomsCallers: parameters.has("callers"),
    search: text("search"),
    byTotal: text("sort") === "total",
    lanes: text("lanes"),
    pane: PANES.find((it) => it === text("code")) ?? "",
    scroll: Math.trunc(Number(text("scroll"))) || 0,
  };
}
