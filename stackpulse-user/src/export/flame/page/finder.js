// The search field, what it has found, and the way from one match to the next.

import { byId } from "./dom.js";
import { Matches } from "./matches.js";
import { BadPattern } from "./regex.js";
import { startSearch } from "./search.js";
import { counted, percent } from "./words.js";

/** @typedef {import("./boxes.js").Box} Box */
/** @typedef {import("./selection.js").Selected} Selected */
/** @typedef {import("./stream.js").Data} Data */

export class Finder {
  field = /** @type {HTMLInputElement} */ (byId("search"));
  /** @type {import("./search.js").Found | undefined} */
  found;
  /** @type {Matches | undefined} */
  matches;
  /** Why there is a text but no result. */
  #problem = "";
  #text = "";
  /** @type {Selected | undefined} */
  #selected;
  #cancel = () => {};
  /** The matches that were visited, and the rest. @type {{seen: Box[], at: number, rest: Iterator<Box, undefined>} | undefined} */
  #tour;
  #all;
  #onLateResult;

  /** @param {Data[]} all Every stream. @param {() => void} onLateResult */
  constructor(all, onLateResult) {
    this.#all = all;
    this.#onLateResult = onLateResult;
  }

  /** Most searches are done on return. @param {string} text @param {Selected} selected */
  update(text, selected) {
    if (this.field.value !== text) this.field.value = text;
    const isSameSearch = text === this.#text && selected.stream === this.#selected?.stream;
    if (isSameSearch && selected === this.#selected) return;
    [this.#text, this.#selected] = [text, selected];
    if (!isSameSearch) {
      this.#cancel();
      [this.found, this.#problem] = [undefined, ""];
      if (text) this.#search(text, selected.stream.data);
    }
    this.#locate();
  }

  /** @param {string} text @param {Data} data */
  #search(text, data) {
    let isLate = false;
    this.#cancel = startSearch(text, data, this.#all, (result) => {
      if (result instanceof BadPattern) this.#problem = result.message;
      else this.found = result;
      if (!isLate) return;
      this.#locate();
      this.#onLateResult();
    });
    isLate = true;
  }

  #locate() {
    this.matches = this.found && this.#selected && new Matches(this.#selected, this.found.marks);
    this.endTour();
  }

  /** Tells the share that matches, and that of the zoom. @param {Box | undefined} zoom */
  show(zoom) {
    const { found, matches } = this;
    const isBusy = Boolean(this.#text) && !found && !this.#problem;
    const whole = this.#selected?.sums.whole ?? 0;
    let text = isBusy ? "searching…" : this.#problem;
    if (matches) {
      const share = percent(matches.sums.whole / whole);
      const isPart = zoom && zoom.total < whole;
      text = isPart
        ? `${percent(zoom.totalIn(matches.sums) / zoom.total)} of zoom, ${share} of all`
        : `${share} match`;
    }
    const count = counted(found?.marks.reduce((a, b) => a + b, 0) ?? 0, "function");
    const how = {
      name: "with this name",
      library: "in this library",
      text: "with this text",
      regex: "by regex",
    };
    const title = found ? `${count} ${how[found.as]}` : "";
    Object.assign(byId("matched"), { textContent: text, title, ariaBusy: String(isBusy) });
    this.field.ariaInvalid = String(Boolean(this.#problem));
    byId("previous").hidden = byId("next").hidden = !matches?.sums.whole;
  }

  /**
   * The match after or before the last one that was given.
   * @param {1 | -1} step
   * @param {Box[][]} scopes A new tour is of the first of these that has a match.
   */
  nextMatch(step, scopes) {
    const { matches } = this;
    if (!matches) return undefined;
    const scope = () => scopes.find((boxes) => boxes.some((it) => matches.reach(it) > 0)) ?? [];
    const tour = (this.#tour ??= { seen: [], at: -1, rest: matches.under(scope()) });
    tour.at += step;
    if (tour.at === tour.seen.length || tour.seen.length === 0) {
      const { value } = tour.rest.next();
      tour.at = value ? tour.seen.push(value) - 1 : 0;
    }
    if (tour.at < 0) tour.at = tour.seen.length - 1;
    return tour.seen.at(tour.at);
  }

  endTour() {
    this.#tour = undefined;
  }
}
