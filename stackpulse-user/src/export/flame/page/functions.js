// The list beside the graph: the hottest functions, or one function's callers and callees.

import { linesOf, waitsOf } from "./details.js";
import { button, byId, element, moveFocusByArrows } from "./dom.js";
import { describeChange, describeDelta, verdict } from "./noise.js";
import { colour, shade } from "./paint.js";
import { neighbours } from "./ranking.js";
import { counted, percent } from "./words.js";

/** @typedef {import("./boxes.js").Box} Box */
/** @typedef {import("./search.js").Found} Found */
/** @typedef {import("./selection.js").Selected} Selected */
/** @typedef {import("./view.js").View} View */

/**
 * @typedef {object} Row
 * @property {number} fn
 * @property {number} size What its bar shows.
 * @property {string[]} cells
 * @property {Box} [self] Its self time, which has its line and its waits.
 */

/**
 * @typedef {object} Actions
 * @property {(name: string) => void} find
 * @property {(name: string) => void} showAround
 * @property {(byTotal: boolean) => void} sort
 */

const LISTED_FUNCTIONS = 50;

export class FunctionList {
  #list = byId("hottest");
  /** What the rows were made of. @type {unknown[]} */
  #inputs = [];
  /** The buttons that search for a name. @type {Map<HTMLElement, string>} */
  #picks = new Map();
  #actions;

  /** @param {Actions} actions */
  constructor(actions) {
    this.#actions = actions;
    moveFocusByArrows(this.#list, ".function");
  }

  /** @param {Selected} selected @param {View} view @param {Found | undefined} found */
  show(selected, view, found) {
    // A search for one name is what a click on a row makes, and that row is to stay in its place.
    const names = new Set(selected.stream.data.names.filter((_, fn) => found?.marks[fn]));
    const marks = names.size === 1 ? undefined : found?.marks;
    const inputs = [selected, view.around, view.byTotal, marks];
    if (inputs.some((it, at) => it !== this.#inputs[at])) {
      this.#inputs = inputs;
      this.#picks.clear();
      this.#fill(
        view.around ? this.#neighbours(selected, view) : this.#hottest(selected, view, marks),
      );
    }
    for (const [pick, name] of this.#picks) {
      const isPressed = String(names.size === 1 && names.has(name));
      if (pick.ariaPressed !== isPressed) pick.ariaPressed = isPressed;
    }
  }

  /** Has the next `show` make the rows anew. */
  forget() {
    this.#inputs = [];
  }

  /** @param {Node[]} sections */
  #fill(sections) {
    const buttons = () => [...this.#list.querySelectorAll("button")];
    const focused = buttons().findIndex((it) => it === document.activeElement);
    this.#list.replaceChildren(...sections);
    if (focused >= 0) (buttons()[focused] ?? buttons()[0])?.focus({ preventScroll: true });
  }

  /** @param {Selected} selected @param {View} view @param {Uint8Array | undefined} marks */
  #hottest(selected, { byTotal }, marks) {
    const { comparison, names } = selected.stream.data;
    const keeps = (/** @type {number} */ fn) => !marks || marks[fn] === 1;
    const [rows, count] = comparison ? changed(selected, keeps) : ranked(selected, keeps, byTotal);
    const sorter = (/** @type {string} */ text, /** @type {boolean} */ isTotal) =>
      Object.assign(
        button("cell", () => this.#actions.sort(isTotal), text),
        { ariaPressed: String(isTotal === byTotal), title: `Rank by ${text}` },
      );
    const titles = comparison ? ["self", "change"] : [sorter("self", false), sorter("total", true)];
    const title = `${marks ? "Matching" : comparison ? "Changed" : "Hottest"} functions`;
    return section(title, titles, rows, count, (row) => {
      const name = names[row.fn];
      const pick = functionButton(selected, row, rows, () => this.#actions.find(name));
      this.#picks.set(pick, name);
      const open = button("open", () => this.#actions.showAround(name), "⇅");
      open.title = open.ariaLabel = `Callers and callees of ${name}`;
      return [pick, open];
    });
  }

  /** @param {Selected} selected @param {View} view */
  #neighbours(selected, view) {
    const { stream, sums } = selected;
    const total = selected.roots(view)?.root.total ?? 0;
    const { callers, callees } = neighbours(stream, sums, view.around);
    return Object.entries({ "Called by": callers, Calls: callees }).flatMap(([title, weights]) => {
      const functions = [...weights.keys()].filter((fn) => weights[fn] > 0);
      const rows = first(functions, (a, b) => weights[b] - weights[a]).map((fn) => {
        const cells = [total, sums.whole].map((whole) => percent(weights[fn] / whole));
        return { fn, size: weights[fn], cells };
      });
      return section(title, ["of it", "of all"], rows, functions.length, (row) => [
        functionButton(selected, row, rows, () =>
          this.#actions.showAround(stream.data.names[row.fn]),
        ),
      ]);
    });
  }
}

/**
 * The items that are listed, found without sorting all.
 * @template Item @param {Item[]} items @param {(a: Item, b: Item) => number} order
 */
function first(items, order) {
  /** @type {Item[]} */
  const best = [];
  for (const item of items) {
    best.splice(best.findLastIndex((it) => order(it, item) <= 0) + 1, 0, item);
    if (best.length > LISTED_FUNCTIONS) best.pop();
  }
  return best;
}

/**
 * The first rows of `report`, and how many it has.
 * @param {Selected} selected @param {(fn: number) => boolean} keeps @param {boolean} byTotal
 * @returns {[Row[], number]}
 */
function ranked({ sums, inverted, ranking: { owns, totals } }, keeps, byTotal) {
  const [major, minor] = byTotal ? [totals, owns] : [owns, totals];
  const functions = [...totals.keys()].filter((fn) => totals[fn] > 0 && keeps(fn));
  const rows = first(functions, (a, b) => major[b] - major[a] || minor[b] - minor[a]).map((fn) => {
    const cells = [owns[fn], totals[fn]].map((weight) => percent(weight / sums.whole));
    return {
      fn,
      size: major[fn],
      cells,
      self: owns[fn] > 0 ? inverted.children.find((box) => box.fn === fn) : undefined,
    };
  });
  return [rows, functions.length];
}

/**
 * The first rows of `diff`, real changes before the others, and how many there are.
 * @param {Selected} selected @param {(fn: number) => boolean} keeps @returns {[Row[], number]}
 */
function changed(selected, keeps) {
  const all = selected.inverted.children.flatMap((self) => {
    const change = selected.changeOf(self);
    if (!change || change.before + change.after === 0 || !keeps(self.fn)) return [];
    const size = Math.abs(change.after - change.before);
    return { self, change, size, isReal: Number(size > change.noise) };
  });
  const rows = first(all, (a, b) => b.isReal - a.isReal || b.size - a.size).map((it) => {
    const share = percent(it.self.total / selected.sums.whole);
    const cells = [share, describeDelta(selected.stream.data, it.change)];
    return { fn: it.self.fn, size: it.size, cells, self: it.self };
  });
  return [rows, all.length];
}

/**
 * @param {string} title @param {(string | Node)[]} titles Of the cells.
 * @param {Row[]} rows @param {number} count With those that are left out.
 * @param {(row: Row) => Node[]} buttonsOf
 */
function section(title, titles, rows, count, buttonsOf) {
  const cells = titles.map((it) => (typeof it === "string" ? element("span", "cell", it) : it));
  const largest = Math.max(...rows.map((row) => row.size));
  const made = rows.map((row) => {
    const line = element("div", "row", ...buttonsOf(row));
    line.style.setProperty("--bar", `${(100 * row.size) / largest || 0}%`);
    return line;
  });
  const rest = count - rows.length;
  const note = count === 0 ? "none" : rest > 0 ? `and ${counted(rest, "other")}` : "";
  const head = element("div", "head", element("h2", "", title), ...cells);
  return [element("section", "", head, ...made, element("div", "note", note))];
}

/** @param {Selected} selected @param {Row} row @param {Row[]} rows @param {() => void} onClick */
function functionButton(selected, { fn, cells, self }, rows, onClick) {
  const { data } = selected.stream;
  const short = (/** @type {number} */ it) => data.shortNames[it] ?? data.names[it];
  const isAmbiguous = rows.some(
    (it) => short(it.fn) === short(fn) && data.names[it.fn] !== data.names[fn],
  );
  const [line = ""] = (self && linesOf(self)[0]) ?? [];
  const waiting = self ? waitsOf(self).reduce((total, [, weight]) => total + weight, 0) : 0;
  const change = self && selected.changeOf(self);
  const tags = change ? [verdict(change)] : [];
  if (self && waiting > 0)
    tags.push(waiting < self.total ? `${percent(waiting / self.total)} waiting` : "waiting");
  const place = [line.slice(line.lastIndexOf("/") + 1), data.libraries[fn]].filter(Boolean);
  const made = button(
    "function",
    onClick,
    isAmbiguous
      ? element("span", "name whole", data.names[fn])
      : element("span", "name", short(fn)),
    ...cells.map((text) => element("span", "cell", text)),
    element(
      "span",
      "place",
      ...tags.flatMap((tag) => [element("i", "tag", tag), " "]),
      place.join(" · "),
    ),
  );
  const told = [data.names[fn], data.libraries[fn], line, change && describeChange(data, change)];
  made.title = told.filter(Boolean).join("\n");
  made.style.setProperty("--paint", change ? shade(change) : colour(data.paints[fn]));
  return made;
}
