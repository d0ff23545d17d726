// The boxes of the graph. They are made on demand, since most are too narrow ever to be drawn.

import { data, nodeCount, parents, subtreeEnds } from "./data.js";

/** @typedef {import("./data.js").Sums} Sums */

const ROOT_LABEL = -1;

/** A function at the end of one call path. */
export class Box {
  /** @type {Box[] | undefined} */
  #children;
  depth = 0;
  total = 0;
  own = 0;
  /** In a comparison, once it was needed. @type {import("./noise.js").Change | undefined} */
  change;
  /** A node with its label, for the source line. */
  node = -1;
  /** Inverted, the stacks that run through it: leaf, the node that it stands for, leaf... */
  members = /** @type {number[]} */ ([]);

  /** @param {Box | null} parent @param {number} label @param {(box: Box) => Box[]} expand */
  constructor(parent, label, expand) {
    this.parent = parent;
    this.label = label;
    // Labels are numbered within a stream, and `follow` may be given a box of the one shown before.
    this.name = data.names[label] ?? "all";
    this.paint = data.paints[label] ?? "marker";
    this.expand = expand;
    if (parent) this.depth = parent.depth + 1;
  }

  /** @returns {Box[]} */
  get children() {
    return (this.#children ??= this.expand(this));
  }

  /** Its total in other sums than those that it was made of. @param {Sums} sums */
  totalIn(sums) {
    if (!this.parent) return sums.whole;
    if (this.members.length === 0) return sums.total[this.node];
    let total = 0;
    for (let at = 0; at < this.members.length; at += 2) total += sums.own[this.members[at]];
    return total;
  }

  /** The boxes from the root to this one. */
  path() {
    const path = [];
    for (let box = /** @type {Box | null} */ (this); box; box = box.parent) path.push(box);
    return path.toReversed();
  }

  /** Under this root, the box that comes closest to one of another tree. @param {Box} model */
  follow(model) {
    let box = /** @type {Box} */ (this);
    for (const { name, paint } of model.path().slice(1)) {
      const child = box.children.find((it) => it.name === name && it.paint === paint);
      if (!child) break;
      box = child;
    }
    return box;
  }
}

/**
 * The root of the graph in which callees are below their callers.
 * @param {Sums} sums
 */
export function topDown(sums) {
  /** @param {Box} box */
  function expand(box) {
    const children = [];
    const end = box.node < 0 ? nodeCount : subtreeEnds[box.node];
    for (let node = box.node + 1; node < end; node = subtreeEnds[node]) {
      if (sums.total[node] === 0) continue;
      const child = new Box(box, data.nodeLabels[node], expand);
      child.node = node;
      child.total = sums.total[node];
      child.own = sums.own[node];
      children.push(child);
    }
    return children;
  }
  return makeRoot(expand, sums);
}

/**
 * The root of the graph that starts from the running functions.
 * @param {Sums} sums @param {Sums} [other] The other side of a comparison.
 */
export function inverted(sums, other) {
  /** @param {Box} box */
  function expand(box) {
    /** @type {Map<number, Box>} */
    const children = new Map();
    for (let at = 0; at < box.members.length; at += 2) {
      const leaf = box.members[at];
      const node = box.parent ? parents[box.members[at + 1]] : leaf;
      if (node < 0) continue;
      const label = data.nodeLabels[node];
      let child = children.get(label);
      if (!child) children.set(label, (child = new Box(box, label, expand)));
      if (sums.own[leaf] > child.total / 2) child.node = node;
      child.total += sums.own[leaf];
      child.own = box.parent ? 0 : child.total;
      child.members.push(leaf, node);
    }
    if (!other) box.members = [];
    return [...children.values()]
      .filter((it) => it.total > 0)
      .toSorted((a, b) => b.total - a.total);
  }
  const root = makeRoot(expand, sums);
  for (let node = 0; node < nodeCount; node++) {
    if (sums.own[node] > 0 || other?.own[node]) root.members.push(node, node);
  }
  return root;
}

/** @param {(box: Box) => Box[]} expand @param {Sums} sums */
function makeRoot(expand, sums) {
  const root = new Box(null, ROOT_LABEL, expand);
  root.total = sums.whole;
  return root;
}
