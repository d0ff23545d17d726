// Sums by function, as `profile/rank.rs` and `profile/calls.rs` make them for `report`.

import { withCallers } from "./sums.js";

/** @typedef {import("./stream.js").Stream} Stream */
/** @typedef {import("./sums.js").Sums} Sums */
/** @typedef {Pick<Stream, "data" | "nodeCount" | "functions" | "parents" | "subtreeEnds">} Calls */

/**
 * Sums the nodes by the function that `group` gives them, or -1 for none. A node below another of
 * its group is left out, so that recursion counts once.
 * @param {Calls} tree @param {Sums} sums @param {(node: number) => number} group
 */
function sumOutermost(tree, sums, group) {
  const totals = new Float64Array(tree.data.names.length);
  const countedUntil = new Int32Array(totals.length);
  for (let node = 0; node < tree.nodeCount; node++) {
    const fn = group(node);
    if (fn < 0 || node < countedUntil[fn]) continue;
    totals[fn] += sums.total[node];
    countedUntil[fn] = tree.subtreeEnds[node];
  }
  return totals;
}

/** Each function's self and total weight. @param {Stream} stream @param {Sums} sums */
export function rankFunctions(stream, sums) {
  const totals = sumOutermost(stream, sums, (node) => stream.functions[node]);
  const owns = new Float64Array(totals.length);
  for (const leaf of stream.leaves) owns[stream.functions[stream.owners[leaf]]] += sums.own[leaf];
  // A marker has a row only for the stacks that have no code.
  for (let fn = 0; fn < totals.length; fn++) if (stream.isMarker(fn)) totals[fn] = owns[fn];
  return { owns, totals };
}

/**
 * For each function, the weight of the stacks in which it calls the named one, and is called by it.
 * Those of an interpreted function are the ones in its source.
 * @param {Stream} stream @param {Sums} sums @param {string} name
 */
export function neighbours(stream, sums, name) {
  const isNamed = stream.data.names.map((it) => it === name);
  const isInterpreted = stream.data.paints.some((it, fn) => it === "interpreted" && isNamed[fn]);
  const [tree, weights] = isInterpreted
    ? moved(stream, sums, sourceCallers(stream))
    : [stream, sums];
  const { functions, parents } = tree;
  const caller = (/** @type {number} */ node) =>
    parents[node] < 0 ? -1 : functions[parents[node]];
  return {
    callers: sumOutermost(tree, weights, (node) => (isNamed[functions[node]] ? caller(node) : -1)),
    callees: sumOutermost(tree, weights, (node) => (isNamed[caller(node)] ? functions[node] : -1)),
  };
}

/**
 * Each node's parent, if the native frames between two interpreted ones are left out, and those
 * that only pass a call on.
 * @param {Stream} stream
 */
function sourceCallers(stream) {
  const plumbing = new Set(stream.data.plumbing);
  // For each node, where an interpreted callee goes, and where a native one does.
  const [scripts, natives] = [new Int32Array(stream.nodeCount), new Int32Array(stream.nodeCount)];
  return stream.parents.map((parent, node) => {
    const fn = stream.functions[node];
    const [script, native] = parent < 0 ? [-1, -1] : [scripts[parent], natives[parent]];
    const isInterpreted = stream.data.paints[fn] === "interpreted";
    scripts[node] = isInterpreted ? node : script;
    natives[node] = !isInterpreted && script >= 0 && plumbing.has(fn) ? native : node;
    return stream.isMarker(fn) ? parent : isInterpreted && script >= 0 ? script : native;
  });
}

/**
 * The tree in which each node has another of its ancestors as its parent, numbered anew.
 * @param {Stream} stream @param {Sums} sums @param {Stream["parents"]} parents @returns {[Calls, Sums]}
 */
function moved({ data, nodeCount, functions }, sums, parents) {
  const column = () => new Int32Array(nodeCount);
  const tree = { data, nodeCount, functions: column(), parents: column(), subtreeEnds: column() };
  const sizes = withCallers({ nodeCount, parents }, new Float64Array(nodeCount).fill(1)).total;
  // By node + 1, its new number and that of its next child.
  const [numbers, free] = [new Int32Array(nodeCount + 1).fill(-1), new Int32Array(nodeCount + 1)];
  const own = new Float64Array(nodeCount);
  parents.forEach((parent, node) => {
    const number = (numbers[node + 1] = free[parent + 1]);
    free[node + 1] = number + 1;
    tree.subtreeEnds[number] = free[parent + 1] += sizes[node];
    tree.functions[number] = functions[node];
    tree.parents[number] = numbers[parent + 1];
    own[number] = sums.own[node];
  });
  return [tree, withCallers(tree, own)];
}
