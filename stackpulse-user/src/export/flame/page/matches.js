// Where the functions that a search has found are in the stacks and in the graph.

import { ALL } from "./boxes.js";
import { withCallers } from "./sums.js";

/** @typedef {import("./boxes.js").Box} Box */

export class Matches {
  #marks;
  #functions;
  /** Whether a node or one of its callers matches. */
  #above;
  /** The weight of the stacks that match at a node or below it. */
  #below;

  /** @param {import("./selection.js").Selected} selected @param {Uint8Array} marks By function. */
  constructor({ stream, sums }, marks) {
    const { nodeCount, functions, parents } = stream;
    const [above, below] = [new Uint8Array(nodeCount), new Float64Array(nodeCount)];
    const own = new Float64Array(nodeCount);
    for (let node = 0; node < nodeCount; node++) {
      above[node] = marks[functions[node]] || (parents[node] < 0 ? 0 : above[parents[node]]);
      own[node] = above[node] * sums.own[node];
    }
    for (let node = nodeCount - 1; node >= 0; node--) {
      if (marks[functions[node]]) below[node] = sums.total[node];
      if (parents[node] >= 0) below[parents[node]] += below[node];
    }
    this.#marks = marks;
    this.#functions = functions;
    this.#above = above;
    this.#below = below;
    /** The stacks with a match, each counted once. */
    this.sums = withCallers(stream, own);
  }

  /** An inverted graph has no box for a wait, so there the code that waits matches. @param {Box} box */
  has(box) {
    if (box.fn === ALL) return false;
    if (this.#marks[box.fn]) return true;
    const weights = box.weights();
    return (
      box.isSelfTime &&
      box.origins.some((it) => weights[it] > 0 && this.#marks[this.#functions[it]])
    );
  }

  /** How much of a box leads to a match, in it or in the boxes that grow from it. @param {Box} box */
  reach(box) {
    if (this.has(box)) return box.total;
    if (box.fn === ALL) return this.sums.whole;
    const [{ nodes, origins, tree }, weights] = [box, box.weights()];
    let reach = 0;
    for (let at = 0; at < nodes.length; at++)
      reach += tree.walksUp
        ? this.#above[nodes[at]] * weights[origins[at]]
        : this.#below[nodes[at]];
    return reach;
  }

  /**
   * The matching boxes under these, those in the heavier branches first. Of a recursion, only the
   * first box is given.
   * @param {Box[]} boxes @returns {Generator<Box, undefined>}
   */
  *under(boxes) {
    const lightestFirst = (/** @type {Box[]} */ some) =>
      some
        .map((box) => ({ box, reach: this.reach(box) }))
        .filter((it) => it.reach > 0)
        .toSorted((a, b) => a.reach - b.reach);
    const pending = lightestFirst(boxes);
    for (let next = pending.pop(); next; next = pending.pop()) {
      if (this.has(next.box)) yield next.box;
      else for (const child of lightestFirst(next.box.children)) pending.push(child);
    }
  }
}
