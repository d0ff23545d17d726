// The boxes of the graph. They are made on demand, since most are too narrow ever to be drawn.

/** @typedef {import("./stream.js").Stream} Stream */
/** @typedef {import("./sums.js").Sums} Sums */

/**
 * @typedef {object} Tree What the boxes under one root have in common.
 * @property {Stream} stream
 * @property {Sums} sums
 * @property {"top-down" | "inverted" | "callers" | "callees"} kind
 * @property {boolean} walksUp Whether a box's children are its callers.
 */

/** The function of the box that holds everything. */
export const ALL = -1;

/** By function, the children of the box that is being expanded. @type {(Box | undefined)[]} */
const siblings = [];

/**
 * A function at the end of one path from the root. Boxes with no weight in the selection are made
 * too, so that a zoom outlasts any choice of time and threads.
 */
export class Box {
  /** @type {Box[] | undefined} */
  #children;
  depth = 0;
  total = 0;
  own = 0;
  /** The part of `total` in which the function is inlined. */
  inlined = 0;
  /** In a comparison, once it was needed. @type {import("./noise.js").Change | undefined} */
  change;

  /** @param {Tree} tree @param {Box | null} parent @param {number} fn */
  constructor(tree, parent, fn) {
    this.tree = tree;
    this.parent = parent;
    this.fn = fn;
    if (parent) this.depth = parent.depth + 1;
    /** The nodes that it merges. @type {number[]} */
    this.nodes = [];
    /** For each of those, the node whose weight it carries: where the walk up began, or itself. */
    this.origins = tree.walksUp ? [] : this.nodes;
  }

  get name() {
    return this.fn === ALL ? "all" : this.tree.stream.data.names[this.fn];
  }

  get paint() {
    const paint = this.fn === ALL ? "marker" : this.tree.stream.data.paints[this.fn];
    return paint === "native" && this.inlined > this.total / 2 ? "inlined" : paint;
  }

  /** Whether it is in the top row of the inverted graph, which ranks self time. */
  get isSelfTime() {
    return this.tree.kind === "inverted" && this.depth === 1;
  }

  /** @returns {Box[]} */
  get children() {
    return (this.#children ??= this.#expand());
  }

  /** The column of `sums` that has the weights of its origins. */
  weights(sums = this.tree.sums) {
    return this.tree.kind === "inverted" ? sums.own : sums.total;
  }

  /** @param {number} node @param {number} origin */
  add(node, origin) {
    const { stream, sums, walksUp } = this.tree;
    const weight = this.weights()[origin];
    this.nodes.push(node);
    this.total += weight;
    if (stream.data.siteInlined[stream.data.nodeSites[node]]) this.inlined += weight;
    if (walksUp) this.origins.push(origin);
    if (this.isSelfTime || (!walksUp && this.fn !== ALL)) this.own += sums.own[origin];
  }

  #expand() {
    const { stream, walksUp, kind } = this.tree;
    /** @type {Box[]} */
    const children = [];
    const add = (/** @type {number} */ node, origin = node) => {
      const fn = stream.functions[node];
      if (!siblings[fn]) children.push((siblings[fn] = new Box(this.tree, this, fn)));
      siblings[fn].add(node, origin);
    };
    this.nodes.forEach((node, at) => {
      if (this.fn === ALL) {
        add(node, this.origins[at]);
      } else if (!walksUp) {
        const ends = stream.subtreeEnds;
        for (let child = node + 1; child < ends[node]; child = ends[child]) add(child);
      } else if (stream.parents[node] >= 0) {
        add(stream.parents[node], this.origins[at]);
      }
    });
    for (const child of children) siblings[child.fn] = undefined;
    return children.length > 1
      ? children.toSorted(kind === "top-down" ? byName : (a, b) => b.total - a.total)
      : children;
  }

  /** Its total in other sums than those that it was made of. @param {Sums} sums */
  totalIn(sums) {
    const weights = this.weights(sums);
    return this.origins.reduce((total, origin) => total + weights[origin], 0);
  }

  /**
   * Its weight by `key`, the heaviest first.
   * @template Key
   * @param {(node: number, origin: number) => Key | undefined} key
   */
  split(key) {
    const [weights, parts] = [this.weights(), /** @type {Map<Key, number>} */ (new Map())];
    this.origins.forEach((origin, at) => {
      const part = weights[origin] > 0 ? key(this.nodes[at], origin) : undefined;
      if (part !== undefined) parts.set(part, (parts.get(part) ?? 0) + weights[origin]);
    });
    return [...parts].toSorted((a, b) => b[1] - a[1]);
  }

  /** The boxes from the root to this one. */
  path() {
    const path = [];
    for (let box = /** @type {Box | null} */ (this); box; box = box.parent) path.push(box);
    return path.toReversed();
  }

  /** Its path below the root, as a URL has it. */
  codes() {
    return this.path()
      .slice(1)
      .map((box) => this.tree.stream.code(box.fn));
  }

  /** The box at the end of such a path, or the last one that this stream has. @param {string[]} codes */
  follow(codes) {
    let box = /** @type {Box} */ (this);
    for (const code of codes) {
      const child = box.children.find((it) => this.tree.stream.code(it.fn) === code);
      if (!child) break;
      box = child;
    }
    return box;
  }
}

/** @param {Box} a @param {Box} b */
function byName(a, b) {
  return a.name === b.name ? a.fn - b.fn : a.name < b.name ? -1 : 1;
}

/** The root of the graph that has callees below their callers. @param {Stream} stream @param {Sums} sums */
export function topDown(stream, sums) {
  const root = new Box({ stream, sums, kind: "top-down", walksUp: false }, null, ALL);
  for (let node = 0; node < stream.nodeCount; node = stream.subtreeEnds[node]) root.add(node, node);
  return root;
}

/** The root of the graph that starts from self time. @param {Stream} stream @param {Sums} sums */
export function inverted(stream, sums) {
  const root = new Box({ stream, sums, kind: "inverted", walksUp: true }, null, ALL);
  for (const leaf of stream.leaves) root.add(stream.owners[leaf], leaf);
  return root;
}

/**
 * The root of a function's callers or callees, merged over all its calls. A recursion is taken at
 * its outermost call, so each sample counts once.
 * @param {Stream} stream @param {Sums} sums @param {string} name @param {"callers" | "callees"} kind
 */
export function around(stream, sums, name, kind) {
  const isNamed = stream.data.names.map((it) => it === name);
  if (!isNamed.includes(true)) return undefined;
  const tree = { stream, sums, kind, walksUp: kind === "callers" };
  const root = new Box(tree, null, isNamed.indexOf(true));
  for (let node = 0; node < stream.nodeCount;) {
    const isCall = isNamed[stream.functions[node]];
    if (isCall) root.add(node, node);
    node = isCall ? stream.subtreeEnds[node] : node + 1;
  }
  // Several libraries can have the name.
  root.fn = root.split((node) => stream.functions[node])[0]?.[0] ?? root.fn;
  root.own = 0;
  for (const leaf of stream.leaves) {
    if (isNamed[stream.functions[stream.owners[leaf]]]) root.own += sums.own[leaf];
  }
  return root;
}
