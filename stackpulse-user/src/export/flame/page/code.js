// The pane with the lines and the instructions of the chosen frame.

import { button, byId, element } from "./dom.js";
import { percent } from "./words.js";

/** @typedef {import("./boxes.js").Box} Box */
/** @typedef {import("./view.js").Pane} Pane */
/** @typedef {{own: number, total: number}} Share */

/**
 * @typedef {object} Code What `code.rs` writes. Each part is null unless it was asked for.
 * @property {Record<string, {lines: Record<number, string>, caveat: string | null}> | null} sources
 * @property {{name: string, rows: [string, string, string][]}[] | null} listings
 */

/** The lines on each side of one with samples. */
const SOURCE_CONTEXT = 3;
/** A frame that is inlined in many places shows the hottest. */
const SHOWN_LISTINGS = 3;

export class CodePane {
  #pane = byId("code");
  /** What it was made of. @type {unknown[]} */
  #inputs = [];
  #choose;

  /** @param {(pane: Pane) => void} choose */
  constructor(choose) {
    this.#choose = choose;
  }

  get isOpen() {
    return !this.#pane.hidden;
  }

  /** A page that holds source or code shows it unasked. @param {Box | undefined} box @param {Pane} asked */
  show(box, asked) {
    const code = box?.tree.stream.data.code;
    const hasCode = Boolean(box?.parent || box?.tree.kind === "callees") && box?.paint !== "marker";
    const pane = asked || (code?.sources ? "lines" : code?.listings ? "instructions" : "none");
    this.#pane.hidden = !hasCode || pane === "none";
    byId("show-code").hidden = !hasCode;
    byId("show-code").ariaPressed = String(this.isOpen);
    if (!box || !this.isOpen || (box === this.#inputs[0] && pane === this.#inputs[1])) return;
    this.#inputs = [box, pane];

    const hadFocus = this.#pane.contains(document.activeElement);
    const tab = (/** @type {Pane} */ own, /** @type {string} */ text) =>
      Object.assign(
        button("", () => this.#choose(own), text),
        { ariaPressed: String(own === pane) },
      );
    const tabs = [tab("lines", "Lines"), tab("instructions", "Instructions")];
    const rows = pane === "lines" ? lineRows(box) : instructionRows(box);
    const body = Object.assign(element("div", "listing", ...rows), { tabIndex: 0 });
    const widest = rows.reduce(
      (most, it) => Math.max(most, it.children[2]?.textContent.length ?? 0),
      0,
    );
    body.style.setProperty("--place", `${widest + 1}ch`);
    const hint = element("span", "note", "self and total, as parts of this frame");
    this.#pane.replaceChildren(element("div", "tabs", ...tabs, hint), body);
    if (hadFocus) tabs[pane === "lines" ? 0 : 1].focus();
    const hottest = /** @type {HTMLElement | null} */ (body.querySelector(".hottest"));
    if (hottest) body.scrollTop = hottest.offsetTop - body.clientHeight / 2;
  }
}

/**
 * A box's weights by two keys of their sites.
 * @param {Box} box @param {(site: number) => number[] | null} keysOf
 * @param {(node: number) => number} ownOf
 * @returns {[number, Map<number, Share>][]} The heaviest first.
 */
function sharesOf(box, keysOf, ownOf) {
  /** @type {Map<number, Map<number, Share>>} */
  const groups = new Map();
  box.nodes.forEach((node, at) => {
    const keys = keysOf(box.tree.stream.data.nodeSites[node]);
    const total = box.weights()[box.origins[at]];
    if (!keys || total === 0) return;
    const shares = groups.get(keys[0]) ?? new Map();
    const share = shares.get(keys[1]) ?? { own: 0, total: 0 };
    share.total += total;
    share.own += box.isSelfTime ? total : box.tree.walksUp ? 0 : ownOf(node);
    groups.set(keys[0], shares.set(keys[1], share));
  });
  const weight = (/** @type {Map<number, Share>} */ shares) =>
    [...shares.values()].reduce((sum, it) => sum + it.total, 0);
  return [...groups].toSorted((a, b) => weight(b[1]) - weight(a[1]));
}

/** @param {Box} box */
function lineRows(box) {
  const { stream, sums } = box.tree;
  const { files, siteFiles, siteLines, code } = stream.data;
  const keysOf = (/** @type {number} */ site) =>
    siteLines[site] ? [siteFiles[site], siteLines[site]] : null;
  const groups = sharesOf(box, keysOf, (node) => sums.own[node]);
  if (groups.length === 0) return [codeNote("The recording has no line numbers for this frame.")];
  const rows = groups.flatMap(([file, shares]) => {
    const sources = code?.sources ?? {};
    const source = Object.hasOwn(sources, files[file]) ? sources[files[file]] : undefined;
    const numbers = new Set(shares.keys());
    for (const sampled of shares.keys())
      for (let near = sampled - SOURCE_CONTEXT; near <= sampled + SOURCE_CONTEXT; near++)
        if (source?.lines[near] !== undefined) numbers.add(near);
    const lines = [...numbers].toSorted((a, b) => a - b);
    const made = lines.flatMap((line, at) => [
      ...(source && at > 0 && line > lines[at - 1] + 1 ? [codeNote("⋮")] : []),
      codeRow(box, shares, line, String(line), source?.lines[line] ?? ""),
    ]);
    const title = source?.caveat ? `${files[file]} (${source.caveat})` : files[file];
    return [element("h2", "", title), ...made];
  });
  if (code?.sources) return rows;
  return [...rows, codeNote("This page holds no source text. export --with-source adds it.")];
}

/** @param {Box} box */
function instructionRows(box) {
  const { stream, sums } = box.tree;
  const { siteRows, siteInlined, nodeSites, code } = stream.data;
  const listings = code?.listings;
  if (!listings)
    return [codeNote("This page holds no instructions. export --with-code adds them.")];
  // What is inlined at an instruction is that instruction's own time.
  const ownOf = (/** @type {number} */ node) => {
    let own = 0;
    for (let at = node; at < stream.subtreeEnds[node];) {
      const isSame = at === node || siteInlined[nodeSites[at]] === 1;
      if (isSame) own += sums.own[at];
      at = isSame ? at + 1 : stream.subtreeEnds[at];
    }
    return own;
  };
  const groups = sharesOf(box, (site) => siteRows[site], ownOf).slice(0, SHOWN_LISTINGS);
  if (groups.length === 0)
    return [
      codeNote(
        "This page lacks its instructions. The command annotate shows them, or tells why not.",
      ),
    ];
  return groups.flatMap(([listing, shares]) => [
    element("h2", "", listings[listing].name),
    ...listings[listing].rows.map(([address, arrows, text], row) => {
      const made = codeRow(box, shares, row, address, `${arrows} ${address && "  "}${text}`);
      made.classList.toggle("source", !address);
      return made;
    }),
  ]);
}

/** @param {string} text */
function codeNote(text) {
  return element("div", "note", text);
}

/**
 * @param {Box} box @param {Map<number, Share>} shares @param {number} key
 * @param {string} place A line's number, or an address. @param {string} text
 */
function codeRow(box, shares, key, place, text) {
  const share = shares.get(key);
  const cells = [share?.own, share?.total].map((it) => (it ? percent(it / box.total) : ""));
  const parts = [...cells, place].map((it) => element("span", "", it));
  const made = element("div", share ? "line sampled" : "line", ...parts, element("code", "", text));
  if (!share) return made;
  made.style.setProperty("--bar", `${(100 * share.total) / box.total}%`);
  made.classList.toggle(
    "hottest",
    [...shares.values()].every((other) => other.total <= share.total),
  );
  return made;
}
