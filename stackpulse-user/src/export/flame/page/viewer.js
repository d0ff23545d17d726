// Shows a view in every part of the page, and turns gestures into steps to the next one.

import { ALL } from "./boxes.js";
import { CodePane } from "./code.js";
import { Cursor } from "./cursor.js";
import { describeBox } from "./details.js";
import { byId } from "./dom.js";
import { Finder } from "./finder.js";
import { FunctionList } from "./functions.js";
import { Graph } from "./graph.js";
import { showHeading, showLegend, showStatus, streamPicker } from "./heading.js";
import { Lanes } from "./lanes.js";
import { colour, shade } from "./paint.js";
import { textFor } from "./search.js";
import { Selected } from "./selection.js";
import { Steps } from "./steps.js";
import { Stream } from "./stream.js";
import { ThreadMenu } from "./threads.js";
import { Timeline } from "./timeline.js";
import { FIRST_VIEW, fromFragment, NO_ZOOM } from "./view.js";

/** @typedef {import("./boxes.js").Box} Box */
/** @typedef {import("./view.js").View} View */

/** A jump to a match zooms until that has this share of the width. */
const MATCH_SHARE = 0.1;
const ROWS_AROUND_MATCH = 8;

export class Viewer {
  steps = new Steps((view) => this.#show(view));
  graph = new Graph((box) => this.#fillOf(box));
  cursor = new Cursor(this.graph, (box) => describeBox(box, this.#selected));
  threadMenu = new ThreadMenu((threads) => this.go({ threads }));
  lanes = new Lanes((threads) => this.go({ threads }));
  #code = new CodePane((pane) => this.go({ pane }));
  #timeline = new Timeline((range, how) => {
    if (how !== "dragging") this.go({ range }, how === "keys" ? "timeline" : undefined);
    else if (String(range) !== String(this.#view.range)) this.#show({ ...this.steps.view, range });
  });
  #list = new FunctionList({
    find: (name) => {
      const text = textFor(this.#selected.stream.data, name);
      this.go({ search: text === this.#view.search ? "" : text });
    },
    showAround: (name) => this.#showAround(name),
    sort: (byTotal) => this.go({ byTotal }),
  });
  /** Each is indexed when it is first shown. @type {Stream[]} */
  #streams = [];
  #data;
  #radios;
  /** The one on the screen. During a drag it is ahead of the steps. */
  #view = fromFragment(location.hash);
  #selected;
  /** @type {import("./selection.js").Roots | undefined} */
  #roots;
  /** @type {Box | undefined} */
  zoom;
  /** The colours of functions, as far as they were needed. @type {Map<string, string>} */
  #fills = new Map();
  /** Is called when a view has been shown. */
  onShow = () => {};

  /** @param {import("./stream.js").Data[]} streams */
  constructor(streams) {
    this.#data = streams;
    this.#radios = streamPicker(streams, (index) => this.#showStream(index));
    this.#selected = new Selected(this.#streamOf(this.#view), this.#view);
    this.finder = new Finder(streams, () => this.#showMatches());
    const { canvas, scroller } = this.graph;
    canvas.addEventListener("click", (event) => this.zoomTo(this.graph.boxAt(event)));
    scroller.addEventListener("scroll", () => this.#noteScroll());
    this.#showSelection(undefined);
    this.steps.load();

    let width = scroller.clientWidth;
    new ResizeObserver(() => {
      if (width !== scroller.clientWidth) this.graph.layOut(this.zoom, this.#roots?.callers);
      width = scroller.clientWidth;
      this.#timeline.draw();
      this.lanes.draw();
      this.graph.draw();
      this.cursor.refresh();
    }).observe(scroller);
  }

  /** @param {View} view */
  #streamOf(view) {
    const index = Math.max(
      this.#data.findIndex((it) => it.name === view.stream),
      0,
    );
    return (this.#streams[index] ??= new Stream(this.#data[index]));
  }

  /** @param {View} view */
  #show(view) {
    const [last, lastStream] = [this.#view, this.#selected.stream];
    this.#view = view;
    if (selectionKey(view) !== selectionKey(last)) {
      this.#selected = new Selected(this.#streamOf(view), view);
      this.#showSelection(lastStream);
    }
    const [selected, lastRoot] = [this.#selected, this.#roots?.root];
    this.#roots = selected.roots(view);
    const { root, callers } = this.#roots ?? {};
    const start = view.zoomsCallers && callers ? callers : root;
    const end = start?.follow(view.zoom);
    const zoom = end === start ? root : end;
    if (root !== lastRoot) this.finder.endTour();

    this.lanes.show(selected, view.lanes);
    byId("invert").ariaPressed = String(view.invert && !view.around);
    byId("around").ariaPressed = String(Boolean(view.around));
    byId("side").ariaPressed = String(view.before);
    showStatus(selected, view, zoom);
    byId("details").hidden = !zoom || zoom.fn === ALL;
    byId("zoomed").replaceChildren(...(zoom ? describeBox(zoom, selected) : []));
    byId("around-zoomed").hidden = !zoom?.parent;
    this.#code.show(zoom, view.pane);
    if (zoom !== this.zoom) this.graph.layOut(zoom, callers);
    this.zoom = zoom;
    this.graph.scroll = view.scroll;
    this.finder.update(view.search, selected);
    this.#showMatches();
    this.cursor.refresh();
    this.onShow();
  }

  /** Shows the same view of other data. @param {import("./stream.js").Data} data */
  replace(data) {
    this.#data.splice(0, Infinity, data);
    this.#streams = [];
    this.#fills.clear();
    this.#selected = new Selected(this.#streamOf(this.#view), this.#view);
    this.#showSelection(undefined);
    this.#show(this.steps.view);
  }

  /** @param {Stream | undefined} lastStream */
  #showSelection(lastStream) {
    const { stream } = this.#selected;
    if (stream !== lastStream) {
      this.#radios.forEach((radio, index) => (radio.checked = this.#data[index] === stream.data));
      byId("side").hidden = stream.data.comparison === null;
      document.body.classList.toggle("comparison", stream.data.comparison !== null);
      showHeading(stream.data);
      showLegend(stream.data);
    }
    this.threadMenu.show(this.#selected, this.#view.threads);
    this.#timeline.show(this.#selected);
  }

  #showMatches() {
    this.finder.show(this.zoom);
    this.#list.show(this.#selected, this.#view, this.finder.found);
    this.graph.matches = this.finder.matches;
    this.graph.draw();
  }

  /** @param {Box} box */
  #fillOf(box) {
    const change = this.#selected.changeOf(box);
    if (change) return shade(change);
    const key = `${this.#view.stream} ${box.fn} ${box.paint}`;
    let fill = this.#fills.get(key);
    if (!fill) this.#fills.set(key, (fill = colour(box.paint, box.name)));
    return fill;
  }

  #noteScroll() {
    if (this.graph.scroll !== this.steps.view.scroll)
      this.steps.amend({ scroll: this.graph.scroll });
  }

  /** After the theme has changed. */
  repaint() {
    this.#fills.clear();
    showLegend(this.#selected.stream.data);
    this.#timeline.draw();
    this.lanes.draw();
    this.#list.forget();
    this.#showMatches();
  }

  /** @param {Partial<View>} changes @param {string} [gesture] See `Steps.go`. */
  go(changes, gesture) {
    this.#noteScroll();
    this.steps.go(changes, gesture);
  }

  /** @param {Box | undefined} box @param {"jump"} [gesture] */
  zoomTo(box, gesture) {
    if (!box) return;
    if (!gesture) this.finder.endTour();
    const zoomsCallers = box.tree.kind === "callers" && box.depth > 0;
    const isBackInMiddle = this.#view.around && box.depth === 0 && this.zoom?.parent;
    const scroll = isBackInMiddle ? this.graph.centred : this.graph.scroll;
    this.go({ zoom: box.codes(), zoomsCallers, scroll }, gesture);
  }

  /** Goes to the next or the previous match, and zooms so that it can be read. @param {1 | -1} step */
  jump(step) {
    const { root, callers } = this.#roots ?? {};
    if (!root || !this.zoom) return;
    const whole = callers ? [...callers.children, ...root.children] : root.children;
    const scopes = [this.zoom.parent ? this.zoom.children : whole, whole, [root]];
    const match = this.finder.nextMatch(step, scopes);
    if (!match) return;
    const isWideIn = (/** @type {Box} */ box) => match.total >= MATCH_SHARE * box.total;
    const path = match.path();
    if (!path.includes(this.zoom) || !isWideIn(this.zoom)) this.zoomTo(path.find(isWideIn), "jump");
    this.cursor.moveTo(match, ROWS_AROUND_MATCH);
  }

  toggleInvert() {
    const { invert, around } = this.#view;
    this.go({ ...NO_ZOOM, invert: Boolean(around) || !invert, around: "", scroll: 0 });
  }

  toggleCode() {
    this.go({ pane: this.#code.isOpen ? "none" : "lines" });
  }

  toggleSide() {
    this.go({ before: !this.#view.before });
  }

  /**
   * Shows the callers and callees of a box; without one, those of the zoom or of the hottest
   * function that matches. If they are shown already, it returns to the whole graph.
   * @param {Box} [box]
   */
  toggleAround(box) {
    const { around } = this.#view;
    const chosen = [box, !around && this.zoom].find((it) => it && it.fn !== ALL);
    if (chosen && chosen.name !== around) return this.#showAround(chosen.name);
    if (around) return this.go({ ...NO_ZOOM, around: "", scroll: 0 });
    const name = this.hottestMatch();
    if (name !== undefined) this.#showAround(name);
  }

  /** The hottest function that the search has found, or else the hottest of all. */
  hottestMatch() {
    const [{ stream, inverted }, marks] = [this.#selected, this.finder.found?.marks];
    const candidates = [...inverted.children.map((it) => it.fn), ...stream.data.names.keys()];
    const fn = candidates.find((it) => marks?.[it]) ?? candidates.at(0);
    return fn === undefined ? undefined : stream.data.names[fn];
  }

  /** @param {string} around */
  #showAround(around) {
    // A search for just that function would dim all that is now of interest.
    const search = this.finder.found?.as === "name" ? "" : this.#view.search;
    this.go({ ...NO_ZOOM, around, search, scroll: this.graph.centred });
    // On a phone the list is below the graph.
    this.graph.scroller.scrollIntoView({ block: "nearest" });
  }

  /** @param {number} index */
  #showStream(index) {
    this.go({ stream: index === 0 ? "" : this.#data[index].name });
  }

  nextStream() {
    this.#showStream((this.#data.indexOf(this.#selected.stream.data) + 1) % this.#data.length);
  }

  reset() {
    this.go({ ...FIRST_VIEW, stream: this.#view.stream });
  }
}

/** Differs between views that select different samples. @param {View} view */
function selectionKey({ stream, range, threads, before }) {
  return JSON.stringify([stream, String(range), threads, before]);
}
