// Adds up the weights of a stream's nodes and threads.

/** @typedef {import("./stream.js").Stream} Stream */
/** @typedef {{own: Float64Array, total: Float64Array, whole: number}} Sums By node. */
/** @typedef {[from: number, to: number]} Span Of slices, or of seconds. It excludes its end. */

/**
 * The weight of each node in some slices, in the chosen threads.
 * @param {Stream} stream @param {Span} slices @param {boolean[]} threads
 */
export function sum(stream, slices, threads) {
  const { entryNodes, entryThreads } = stream.data;
  const own = new Float64Array(stream.nodeCount);
  sumEntries(stream, slices).forEach((weight, entry) => {
    if (threads[entryThreads[entry]]) own[entryNodes[entry]] += weight;
  });
  return withCallers(stream, own);
}

/** The weight of each thread in some slices. @param {Stream} stream @param {Span} slices */
export function sumThreads(stream, slices) {
  const { threads, entryThreads } = stream.data;
  const weights = threads.map(() => 0);
  sumEntries(stream, slices).forEach((weight, entry) => (weights[entryThreads[entry]] += weight));
  return weights;
}

/** An entry of a live stream that has shrunk has none. @param {Stream} stream @param {Span} slices */
function sumEntries({ data }, slices) {
  const weights = new Float64Array(data.entryNodes.length);
  for (const slice of data.slices.slice(...slices)) {
    for (let at = 0; at < slice.length; at += 2) weights[slice[at]] += slice[at + 1];
  }
  return data.isLive ? weights.map((weight) => Math.max(weight, 0)) : weights;
}

/** @param {Pick<Stream, "nodeCount" | "parents">} tree @param {Float64Array} own @returns {Sums} */
export function withCallers({ nodeCount, parents }, own) {
  const total = own.slice();
  let whole = 0;
  for (let node = nodeCount - 1; node >= 0; node--) {
    if (parents[node] < 0) whole += total[node];
    else total[parents[node]] += total[node];
  }
  return { own, total, whole };
}
