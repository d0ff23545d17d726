// The way from view to view. Each step is an entry in the browser's history, and can be undone.

import { FIRST_VIEW, fromFragment, NO_ZOOM, toFragment } from "./view.js";

/** @typedef {import("./view.js").View} View */

const MAX_UNDOS = 100;
/** Browsers ignore or refuse a page that changes its URL on every frame. */
const AMEND_DELAY_MS = 200;

/** What is undone, and in which order, in a view that came from a link. @type {Partial<View>[]} */
const UNDO_ORDER = [
  NO_ZOOM,
  { search: "" },
  { around: "", scroll: 0 },
  { invert: false, scroll: 0 },
  { range: null },
  { threads: FIRST_VIEW.threads },
  { before: false },
];

export class Steps {
  view = FIRST_VIEW;
  /** The fragments that undoing leads to. The history keeps them too. @type {string[]} */
  #earlier = [];
  /** @type {string | undefined} */
  #gesture;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  #show;

  /** @param {(view: View) => void} show */
  constructor(show) {
    this.#show = show;
    addEventListener("popstate", () => this.load());
  }

  /** Shows the view of the URL. */
  load() {
    clearTimeout(this.#timer);
    this.view = fromFragment(location.hash);
    [this.#earlier, this.#gesture, this.#timer] = [history.state ?? [], undefined, undefined];
    this.#show(this.view);
  }

  /**
   * @param {Partial<View>} changes
   * @param {string} [gesture] Changes that follow each other with the same one are one step.
   */
  go(changes, gesture) {
    const next = { ...this.view, ...changes };
    if (this.#isAt(next) || (gesture && gesture === this.#gesture)) {
      this.view = next;
      this.#save("replaceState");
      this.#show(next);
    } else {
      this.#push(next, [...this.#earlier, toFragment(this.view)].slice(-MAX_UNDOS));
      this.#gesture = gesture;
    }
  }

  /** Notes a change that is on the screen already, and is no step. @param {Partial<View>} changes */
  amend(changes) {
    this.view = { ...this.view, ...changes };
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#save("replaceState"), AMEND_DELAY_MS);
  }

  undo() {
    const at = this.#earlier.findLastIndex((it) => !this.#isAt(fromFragment(it)));
    if (at >= 0) return this.#push(fromFragment(this.#earlier[at]), this.#earlier.slice(0, at));
    const simpler = UNDO_ORDER.map((changes) => ({ ...this.view, ...changes }));
    const next = simpler.find((it) => !this.#isAt(it));
    if (next) this.#push(next, []);
  }

  /** Ends the search so that undoing does not bring it back. */
  dropSearch() {
    const earlier = this.#earlier.map((it) => toFragment({ ...fromFragment(it), search: "" }));
    if (this.view.search) this.#push({ ...this.view, search: "" }, earlier);
  }

  /** @param {View} view */
  #isAt(view) {
    return toFragment({ ...view, scroll: this.view.scroll }) === toFragment(this.view);
  }

  /** @param {View} view @param {string[]} earlier */
  #push(view, earlier) {
    if (this.#timer !== undefined) this.#save("replaceState");
    [this.view, this.#earlier, this.#gesture] = [view, earlier, undefined];
    this.#save("pushState");
    this.#show(view);
  }

  /** @param {"pushState" | "replaceState"} method */
  #save(method) {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const url = new URL(location.href);
    url.hash = toFragment(this.view);
    try {
      history[method](this.#earlier, "", url);
    } catch {
      // A sandboxed frame, as in which CI services show reports, may have no history to write.
    }
  }
}
