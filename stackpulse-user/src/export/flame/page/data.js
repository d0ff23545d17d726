// The streams, the one that is shown, and sums over the part of it that is selected.

/**
 * @typedef {object} Data One stream.
 * @property {string} name As `--stream` takes it.
 * @property {string} title
 * @property {string} total Its weight and unit, in words.
 * @property {string[]} captions
 * @property {string[]} caveats Why parts of stacks are missing.
 * @property {boolean} isTime Whether weights are nanoseconds.
 * @property {number} startMs The wall clock at the first slice.
 * @property {number} durationNs
 * @property {number} sliceNs
 * @property {number} weightStep What a weight of 1 in a slice stands for.
 * @property {string[]} names Of each label.
 * @property {(string | null)[]} shortNames Of each label, for where its name does not fit.
 * @property {string[]} paints Of each label.
 * @property {string[]} places Libraries and source lines.
 * @property {string[]} threads
 * @property {number[]} nodeDepths The call tree: each node is followed by its descendants.
 * @property {number[]} nodeLabels
 * @property {number[]} nodePlaces
 * @property {number[]} entryNodes An entry is a stack in a thread.
 * @property {number[]} entryThreads
 * @property {number[][]} slices For each slice of time: entry, weight, entry, weight...
 * @property {Comparison | null} comparison If there is one, each slice is one of its runs.
 */

/**
 * @typedef {object} Comparison
 * @property {"per-run" | "per-second" | "share"} basis
 * @property {{sampling: number, runs: number}} test How many standard errors a real change exceeds.
 * @property {number} countBefore How many of the runs are the earlier ones.
 * @property {Run[]} runs
 */

/**
 * @typedef {object} Run Its numbers are in the stream's unit, not in steps.
 * @property {number} seconds
 * @property {number} period
 * @property {number} whole
 * @property {number} independentVariance Of the whole, if its samples were independent.
 * @property {number} wholeVariance Of the whole, as its timeline shows it.
 * @property {number[]} variances Of each weight in its slice.
 */

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @type {Data[]} */
export const streams = JSON.parse(byId("data").textContent);
export const isComparison = streams[0].comparison !== null;

/** The stream that is shown. `selectStream` sets it, and all that follows from it below. */
export let data = streams[0];
export let nodeCount = 0;
/** Each node's parent, or -1. */
export let parents = new Int32Array();
/** For each node, the first that is not its descendant. */
export let subtreeEnds = new Int32Array();
/** For each label, the first with its name: a function is one, inlined or not. @type {number[]} */
export let namesakes = [];

/** @param {number} index */
export function selectStream(index) {
  data = streams[index];
  nodeCount = data.nodeDepths.length;
  parents = new Int32Array(nodeCount);
  subtreeEnds = new Int32Array(nodeCount).fill(nodeCount);
  /** @type {number[]} */
  const open = [];
  data.nodeDepths.forEach((depth, node) => {
    while (open.length > depth) subtreeEnds[open.pop() ?? 0] = node;
    parents[node] = open[depth - 1] ?? -1;
    open.push(node);
  });
  const firsts = new Map(
    data.names.map((name, label) => /** @type {const} */ ([name, label])).toReversed(),
  );
  namesakes = data.names.map((name) => firsts.get(name) ?? 0);
}

/** @typedef {{own: Float64Array, total: Float64Array, whole: number}} Sums */

/**
 * The weight of each node in the slices `from` to `to`, in the chosen threads.
 * @param {number} from @param {number} to @param {boolean[]} threads
 * @returns {Sums}
 */
export function sum(from, to, threads) {
  const own = new Float64Array(nodeCount);
  for (const slice of data.slices.slice(from, to)) {
    for (let at = 0; at < slice.length; at += 2) {
      const entry = slice[at];
      if (threads[data.entryThreads[entry]]) own[data.entryNodes[entry]] += slice[at + 1];
    }
  }
  return withCallers(own);
}

/**
 * The sampling variance of each node in one run of a comparison.
 * @param {Run} run @param {number} index @param {boolean[]} threads
 */
export function sumVariances(run, index, threads) {
  const own = new Float64Array(nodeCount);
  run.variances.forEach((variance, at) => {
    const entry = data.slices[index][2 * at];
    if (threads[data.entryThreads[entry]]) own[data.entryNodes[entry]] += variance;
  });
  return withCallers(own);
}

/** @param {Float64Array} own @returns {Sums} */
function withCallers(own) {
  const total = own.slice();
  let whole = 0;
  for (let node = nodeCount - 1; node >= 0; node--) {
    if (parents[node] < 0) whole += total[node];
    else total[parents[node]] += total[node];
  }
  return { own, total, whole };
}

/**
 * The weight of the stacks with a matching label. Each counts once.
 * @param {Sums} sums @param {boolean[]} matches
 */
export function matchedWeight(sums, matches) {
  let weight = 0;
  for (let node = 0; node < nodeCount;) {
    const matched = matches[data.nodeLabels[node]];
    if (matched) weight += sums.total[node];
    node = matched ? subtreeEnds[node] : node + 1;
  }
  return weight;
}

/** @param {number} share */
export function percent(share) {
  return share > 0 && share < 0.0005 ? "<0.1%" : `${(share * 100 || 0).toFixed(1)}%`;
}

/** @param {number} weight */
export function amount(weight) {
  const units = data.isTime ? [" ns", " µs", " ms", " s"] : ["", " k", " M", " G"];
  const exact = weight * data.weightStep;
  const power = Math.min(3, Math.floor(Math.log10(Math.max(exact, 1)) / 3));
  const value = exact / 1000 ** power;
  return value.toFixed(power === 0 || value >= 100 ? 0 : value >= 10 ? 1 : 2) + units[power];
}
