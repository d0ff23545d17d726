// The page's state, and what each gesture does to it.

import { inverted, topDown } from "./boxes.js";
import {
  amount,
  byId,
  data,
  isComparison,
  matchedWeight,
  nodeCount,
  percent,
  selectStream,
  sum,
} from "./data.js";
import { Graph } from "./graph.js";
import { comparer } from "./noise.js";
import { colour, shade } from "./paint.js";
import {
  showHeading,
  showHottest,
  showLegend,
  showTooltip,
  streamPicker,
  threadPicker,
} from "./panels.js";
import { Timeline } from "./timeline.js";

/** @typedef {import("./boxes.js").Box} Box */

const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
const threadMenu = /** @type {HTMLDetailsElement} */ (byId("threads"));
const graph = new Graph(look);
const timeline = new Timeline(recount);
const streamButtons = streamPicker(showStream);

/** The chosen threads, unless all are. Their numbers differ between streams. */
let chosenNames = /** @type {Set<string> | undefined} */ (undefined);
/** For each of the stream's threads. @type {boolean[]} */
let chosenThreads = [];
let showThreads = () => {};
/** In a comparison. @type {ReturnType<typeof comparer> | undefined} */
let compare;
let sums = sum(0, 0, chosenThreads);
let root = topDown(sums);
let zoom = root;
/** Which labels the search matches. @type {boolean[] | undefined} */
let matches;
/** The labels' colours, as far as they were needed. @type {string[]} */
let fills = [];

/** @param {string} id */
function isPressed(id) {
  return byId(id).ariaPressed === "true";
}

/** @param {Box} box */
function changeOf(box) {
  return compare && (box.change ??= compare(box));
}

/** @param {Box} box */
function look(box) {
  const changed = changeOf(box);
  const fill = changed ? shade(changed) : (fills[box.label + 1] ??= colour(box.paint, box.name));
  return { fill, isDim: matches !== undefined && !matches[box.label] };
}

/** Sums the selection anew, and stays zoomed on the same call path. */
function recount() {
  let other;
  if (data.comparison) {
    const { countBefore, runs } = data.comparison;
    const before = sum(0, countBefore, chosenThreads);
    const after = sum(countBefore, runs.length, chosenThreads);
    [sums, other] = isPressed("side") ? [before, after] : [after, before];
    compare = comparer(data.comparison, chosenThreads);
  } else {
    sums = sum(timeline.from, timeline.to, chosenThreads);
  }
  root = isPressed("invert") ? inverted(sums, other) : topDown(sums);
  byId("empty").hidden = sums.whole > 0;
  showHottest(sums, searchFor);
  showMatched();
  timeline.draw();
  zoomTo(root.follow(zoom));
}

/** @param {Box} box */
function zoomTo(box) {
  zoom = box;
  point(undefined);
  graph.layOut(zoom);
  const range = timeline.isNarrowed() ? ` from ${timeline.describe()}` : "";
  const part =
    zoom === root ? "" : ` · zoomed to ${percent(zoom.total / root.total)}: ${zoom.name}`;
  byId("status").textContent = `Showing ${amount(root.total)}${range}${part}`;
}

/** @param {Box | undefined} box @param {{clientX: number, clientY: number}} [at] */
function point(box, at) {
  if (box) showTooltip(box, root.total, changeOf(box), at ?? graph.reveal(box));
  else byId("tooltip").hidden = true;
  graph.canvas.style.cursor = box ? "pointer" : "";
  graph.setCursor(box);
}

function matchLabels() {
  matches = undefined;
  searchBox.ariaInvalid = "false";
  try {
    // Case matters only once a capital is typed.
    const regex = new RegExp(searchBox.value, /(?<!\\)[A-Z]/.test(searchBox.value) ? "" : "i");
    const text = searchBox.value;
    if (text) matches = data.names.map((name) => name === text || regex.test(name));
  } catch {
    searchBox.ariaInvalid = "true";
  }
}

function search() {
  matchLabels();
  showMatched();
  graph.draw();
}

/** Searches for exactly this function, or stops doing so. @param {string} name */
function searchFor(name) {
  const pattern = `^${name.replaceAll(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`;
  searchBox.value = searchBox.value === pattern ? "" : pattern;
  search();
}

function showMatched() {
  const share = matches ? `${percent(matchedWeight(sums, matches) / sums.whole)} match` : "";
  byId("matched").textContent = searchBox.ariaInvalid === "true" ? "not a regex" : share;
}

/** Keeps the zoom, the search, the time range and the threads. @param {number} index */
function showStream(index) {
  const range = timeline.range();
  selectStream(index);
  timeline.setRange(range);
  timeline.canvas.hidden = isComparison || nodeCount === 0;
  byId("empty").textContent =
    nodeCount === 0 ? "This profile is empty." : "No samples in this selection.";
  chosenThreads = data.threads.map((name) => chosenNames?.has(name) ?? true);
  showThreads = threadPicker(chosenThreads, chooseThreads);
  fills = [];
  matchLabels();
  showHeading();
  showLegend();
  applyThreads();
}

function nextStream() {
  const shown = streamButtons.findIndex((button) => button.checked);
  streamButtons[(shown + 1) % streamButtons.length]?.click();
}

function chooseThreads() {
  const names = data.threads.filter((_, thread) => chosenThreads[thread]);
  chosenNames = names.length < data.threads.length ? new Set(names) : undefined;
  applyThreads();
}

function applyThreads() {
  showThreads();
  timeline.measure(chosenThreads);
  recount();
}

function reset() {
  [zoom, searchBox.value] = [root, ""];
  chosenThreads.fill(true);
  timeline.clear();
  search();
  chooseThreads();
}

/** Undoes one thing. */
function back() {
  if (threadMenu.open) {
    threadMenu.open = false;
  } else if (zoom !== root) {
    zoomTo(root);
  } else if (searchBox.value) {
    searchBox.value = "";
    search();
  } else {
    timeline.clear();
    recount();
  }
}

/** @param {string} id */
function toggle(id) {
  byId(id).ariaPressed = String(!isPressed(id));
  if (id === "invert") [zoom, graph.scroller.scrollTop] = [root, 0];
  recount();
}

/** @param {boolean} [dark] Toggles if left out. */
function setTheme(dark) {
  document.documentElement.classList.toggle("dark", dark);
  fills = [];
  showLegend();
  recount();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === searchBox) {
    if (event.key === "Enter" || event.key === "Escape") graph.scroller.focus();
    return;
  }
  // Arrows move among the streams' radio buttons.
  if (event.key.startsWith("Arrow") && streamButtons.some((it) => it === event.target)) return;
  const { cursor } = graph;
  const shortcut = { "/": () => searchBox.focus(), Escape: back, 0: reset, s: nextStream }[
    event.key
  ];
  const button = { i: "invert", t: "theme", b: "side" }[event.key];
  if (shortcut) {
    shortcut();
  } else if (button && !byId(button).hidden) {
    byId(button).click();
  } else if (event.key.startsWith("Arrow")) {
    graph.scroller.focus();
    point(cursor ? (graph.neighbour(cursor, event.key) ?? cursor) : zoom);
  } else if (event.key === "Enter" && cursor && event.target === graph.scroller) {
    zoomTo(cursor);
    point(cursor);
  } else {
    return;
  }
  event.preventDefault();
}

document.addEventListener("keydown", onKey);
document.addEventListener("click", (event) => {
  if (!event.composedPath().includes(threadMenu)) threadMenu.open = false;
});
searchBox.addEventListener("input", search);
graph.canvas.addEventListener("mousemove", (event) => point(graph.boxAt(event), event));
graph.canvas.addEventListener("mouseleave", () => point(undefined));
graph.canvas.addEventListener("click", (event) => zoomTo(graph.boxAt(event) ?? zoom));
byId("invert").addEventListener("click", () => toggle("invert"));
byId("side").addEventListener("click", () => toggle("side"));
byId("reset").addEventListener("click", reset);
byId("theme").addEventListener("click", () => setTheme());
addEventListener("resize", recount);

byId("side").hidden = !isComparison;
const darkScheme = matchMedia("(prefers-color-scheme: dark)");
darkScheme.addEventListener("change", () => setTheme(darkScheme.matches));
document.documentElement.classList.toggle("dark", darkScheme.matches);
showStream(0);
