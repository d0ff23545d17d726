// The samples that a view selects from a stream, and the graphs that they make.

import { around, inverted, topDown } from "./boxes.js";
import { comparer } from "./noise.js";
import { rankFunctions } from "./ranking.js";
import { sum } from "./sums.js";

/** @typedef {import("./boxes.js").Box} Box */
/** @typedef {import("./stream.js").Stream} Stream */
/** @typedef {import("./view.js").View} View */
/** @typedef {{root: Box, callers?: Box}} Roots `callers` is drawn upwards from the same row. */

export class Selected {
  #compare;
  /** @type {Box | undefined} */
  #inverted;
  /** @type {Box | undefined} */
  #topDown;
  /** @type {Roots | undefined} */
  #around;
  /** @type {ReturnType<typeof rankFunctions> | undefined} */
  #ranking;

  /** @param {Stream} stream @param {View} view */
  constructor(stream, view) {
    const { comparison, threads } = stream.data;
    const named = new Set(view.threads.names);
    this.stream = stream;
    /** Whether each thread is chosen. */
    this.threads = threads.map((name) => named.has(name) === view.threads.only);
    this.slices = slicesOf(stream, view);
    this.isNarrowed = !comparison && this.slices[1] - this.slices[0] < stream.sliceCount;
    this.sums = sum(stream, this.slices, this.threads);
    this.#compare = comparison && comparer(stream, comparison, this.threads);
  }

  /** The root of the inverted graph. Its children have each function's self time. */
  get inverted() {
    return (this.#inverted ??= inverted(this.stream, this.sums));
  }

  get ranking() {
    return (this.#ranking ??= rankFunctions(this.stream, this.sums));
  }

  /** Nothing if the stream lacks the view's function. @param {View} view @returns {Roots | undefined} */
  roots(view) {
    const { stream, sums } = this;
    if (!view.around)
      return { root: view.invert ? this.inverted : (this.#topDown ??= topDown(stream, sums)) };
    if (this.#around?.root.name !== view.around) {
      const root = around(stream, sums, view.around, "callees");
      this.#around = root && { root, callers: around(stream, sums, view.around, "callers") };
    }
    return this.#around;
  }

  /** Nothing unless this is a comparison. @param {Box} box */
  changeOf(box) {
    return this.#compare ? (box.change ??= this.#compare(box)) : undefined;
  }
}

/**
 * The slices that cover the view's range, or the runs of its side.
 * @param {Stream} stream @param {View} view @returns {import("./sums.js").Span}
 */
function slicesOf({ data: { comparison }, sliceCount, sliceSeconds }, { range, before }) {
  if (comparison)
    return before ? [0, comparison.countBefore] : [comparison.countBefore, comparison.runs.length];
  const [from, to] = (range ?? [0, Infinity]).map((it) => Math.min(it / sliceSeconds, sliceCount));
  return [Math.floor(from), Math.ceil(to)];
}
