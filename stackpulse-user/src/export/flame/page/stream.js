// One stream's data, and the indexes over its call tree.

/**
 * @typedef {object} Data One stream, as `data.rs` writes it.
 * @property {string} name As `--stream` takes it.
 * @property {string} title
 * @property {string} total Its weight and unit, in words.
 * @property {string[]} captions
 * @property {string[]} caveats Why parts of stacks are missing.
 * @property {string} unit What weights count, such as `nanoseconds`, `bytes` or `events`.
 * @property {boolean} isLive Whether a slice has what was gained or lost in it, of something that is held.
 * @property {number} startMs The wall clock at the first slice.
 * @property {number} durationNs
 * @property {number} sliceNs
 * @property {number} weightStep What a weight of 1 in a slice stands for.
 * @property {string[]} names Of each function.
 * @property {(string | null)[]} shortNames Of each function, for where its name does not fit.
 * @property {string[]} paints Of each function.
 * @property {string[]} libraries Of each function.
 * @property {number[]} plumbing The functions of an interpreter that only pass a call on.
 * @property {string[]} files
 * @property {string[]} tiers How a runtime ran a function. One may be empty.
 * @property {number[]} siteFunctions A site is a line of a function in a tier, inlined or not.
 * @property {number[]} siteFiles
 * @property {number[]} siteLines 0 if unknown.
 * @property {number[]} siteInlined 0 or 1.
 * @property {number[]} siteTiers
 * @property {(number[] | null)[]} siteRows The listing and the row of its instruction in `code`.
 * @property {number[]} nodeDepths The call tree: each node is followed by its descendants.
 * @property {number[]} nodeSites
 * @property {string[]} threads
 * @property {number[]} entryNodes An entry is a stack in a thread.
 * @property {number[]} entryThreads
 * @property {number[][]} slices For each slice of time: entry, weight, entry, weight...
 * @property {import("./code.js").Code | null} code
 * @property {import("./noise.js").Comparison | null} comparison With one, each slice is a run.
 */

export class Stream {
  /** @param {Data} data */
  constructor(data) {
    this.data = data;
    this.sliceSeconds = data.sliceNs / 1e9;
    this.sliceCount = Math.max(data.slices.length, Math.floor(data.durationNs / data.sliceNs));
    this.nodeCount = data.nodeDepths.length;
    /** Each node's function. */
    this.functions = new Int32Array(this.nodeCount);
    /** Each node's parent, or -1. */
    this.parents = new Int32Array(this.nodeCount);
    /** For each node, the first that is not its descendant. */
    this.subtreeEnds = new Int32Array(this.nodeCount).fill(this.nodeCount);
    /**
     * For each node, the one that has its self time. As in `report`, a wait belongs to the code
     * that waits, and only a stack without any code belongs to its first marker.
     */
    this.owners = new Int32Array(this.nodeCount);
    /** For each node, the marker of a wait's state that it is or follows, or -1. A waker's stack does. */
    this.waits = new Int32Array(this.nodeCount);
    /** @type {number[]} */
    const open = [];
    data.nodeDepths.forEach((depth, node) => {
      while (open.length > depth) this.subtreeEnds[open.pop() ?? 0] = node;
      const [fn, parent] = [data.siteFunctions[data.nodeSites[node]], open[depth - 1] ?? -1];
      this.functions[node] = fn;
      this.parents[node] = parent;
      const wait = parent < 0 ? -1 : this.waits[parent];
      this.waits[node] = wait < 0 && this.isWait(fn) ? node : wait;
      const isPassedOver = this.isMarker(fn) || wait >= 0;
      this.owners[node] = isPassedOver && parent >= 0 ? this.owners[parent] : node;
      open.push(node);
    });
    this.hasWakers = this.waits.some((wait, node) => wait >= 0 && wait !== node);
    /** The nodes in which stacks end. */
    this.leaves = [...new Set(data.entryNodes)];
  }

  /** @param {number} fn */
  isMarker(fn) {
    return this.data.paints[fn] === "marker" || this.isWait(fn);
  }

  /** @param {number} fn */
  isWait(fn) {
    return this.data.paints[fn] === "wait";
  }

  /**
   * Five characters that stand for a function in a URL, the same in every stream and export. They
   * need only tell it from its siblings. The hash is FNV-1a.
   * @param {number} fn
   */
  code(fn) {
    const { names, paints, libraries, comparison } = this.data;
    const text = [names[fn], paints[fn], comparison ? "" : libraries[fn]].join("\n");
    let hash = 0x811c9dc5;
    for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 16777619);
    return ((hash >>> 0) % 36 ** 5).toString(36);
  }

  /** `file:line`, as far as it is known. @param {number} site */
  source(site) {
    const [file, line] = [this.data.files[this.data.siteFiles[site]], this.data.siteLines[site]];
    return file && line ? `${file}:${line}` : file;
  }
}
