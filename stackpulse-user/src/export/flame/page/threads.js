// The menu of threads, with each one's share of the selected time.

import { button, byId, element, moveFocusByArrows } from "./dom.js";
import { sumThreads } from "./sums.js";
import { counted, percent } from "./words.js";

/** @typedef {import("./selection.js").Selected} Selected */
/** @typedef {import("./view.js").Threads} Threads */

const LISTED_THREADS = 500;

export class ThreadMenu {
  #menu = /** @type {HTMLDetailsElement} */ (byId("threads"));
  #summary = byId("thread-count");
  /** @type {Selected | undefined} */
  #selected;
  /** @type {Threads} */
  #choice = { only: false, names: [] };
  /** What the list was made for. @type {Selected | undefined} */
  #listed;
  /** By thread. @type {Map<number, HTMLInputElement>} */
  #checkboxes = new Map();
  #onChoose;

  /** @param {(threads: Threads) => void} onChoose */
  constructor(onChoose) {
    this.#onChoose = onChoose;
    const menu = this.#menu;
    // `toggle` would come only after the old list was shown.
    this.#summary.addEventListener("click", () => this.#fill());
    document.addEventListener("click", (event) => {
      if (!event.composedPath().includes(menu)) menu.open = false;
    });
    document.addEventListener("focusin", (event) => {
      if (!event.composedPath().includes(menu)) menu.open = false;
    });
    moveFocusByArrows(menu, "input");
  }

  /** Tells whether it was open. */
  close() {
    if (!this.#menu.open) return false;
    this.#summary.focus();
    this.#menu.open = false;
    return true;
  }

  /** @param {Selected} selected @param {Threads} choice */
  show(selected, choice) {
    [this.#selected, this.#choice] = [selected, choice];
    const [count, all] = [selected.threads.filter(Boolean).length, selected.threads.length];
    this.#summary.textContent = (count < all ? `${count} of ` : "") + counted(all, "thread");
    if (this.#menu.open) this.#fill();
  }

  #fill() {
    const [selected, listed] = [this.#selected, this.#listed];
    if (!selected) return;
    // A choice of threads leaves their shares, and so the rows and the focus, as they are.
    if (selected.stream !== listed?.stream || String(selected.slices) !== String(listed.slices))
      this.#list(selected);
    for (const [thread, checkbox] of this.#checkboxes) checkbox.checked = selected.threads[thread];
  }

  /** @param {Selected} selected */
  #list(selected) {
    const weights = sumThreads(selected.stream, selected.slices);
    const whole = weights.reduce((a, b) => a + b, 0);
    const threads = [...weights.keys()].toSorted((a, b) => weights[b] - weights[a]);
    [this.#listed, this.#checkboxes] = [selected, new Map()];
    const rows = threads.slice(0, LISTED_THREADS).map((thread) => {
      const name = selected.stream.data.threads[thread];
      const checkbox = Object.assign(element("input", ""), { type: "checkbox" });
      checkbox.addEventListener("change", () => this.#toggle(name));
      this.#checkboxes.set(thread, checkbox);
      const share = element("span", "share", percent(weights[thread] / whole));
      const only = this.#choiceButton("only", { only: true, names: [name] });
      return element("label", "row", checkbox, element("span", "name", name), share, only);
    });
    const rest = threads.length - rows.length;
    byId("thread-list").replaceChildren(
      element(
        "div",
        "head",
        this.#choiceButton("all", { only: false, names: [] }),
        this.#choiceButton("none", { only: true, names: [] }),
        element("span", "note", selected.isNarrowed ? "share of the time range" : "share"),
      ),
      ...rows,
      rest > 0 ? element("div", "note", `and ${counted(rest, "lighter thread")}`) : "",
    );
  }

  /** @param {string} text @param {Threads} choice */
  #choiceButton(text, choice) {
    return button("", () => this.#onChoose(choice), text);
  }

  /** @param {string} name */
  #toggle(name) {
    const { only, names } = this.#choice;
    const others = names.filter((it) => it !== name);
    this.#onChoose({ only, names: others.length < names.length ? others : [...names, name] });
  }
}
