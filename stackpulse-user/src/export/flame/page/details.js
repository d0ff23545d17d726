// What is said of one box.

import { ALL } from "./boxes.js";
import { element } from "./dom.js";
import { describeChange } from "./noise.js";
import { PAINTS } from "./paint.js";
import { amount, percent } from "./words.js";

/** @typedef {import("./boxes.js").Box} Box */

const LISTED_LINES = 3;

/** Its source lines and their weights, the hottest first. @param {Box} box */
export function linesOf(box) {
  const { stream } = box.tree;
  return box.split((node) => stream.source(stream.data.nodeSites[node]) || undefined);
}

/** The tiers that it ran in, and their weights. @param {Box} box */
function tiersOf(box) {
  const { tiers, siteTiers, nodeSites } = box.tree.stream.data;
  return box.split((node) => tiers[siteTiers[nodeSites[node]]] || undefined);
}

/** Of an inverted box, the markers of its waits and their weights. @param {Box} box */
export function waitsOf(box) {
  const { stream, kind } = box.tree;
  if (kind !== "inverted") return [];
  return box.split((_, origin) => {
    const wait = stream.waits[origin];
    return wait < 0 ? undefined : stream.data.names[stream.functions[wait]];
  });
}

/** @param {Box} box @param {import("./selection.js").Selected} selected */
export function describeBox(box, selected) {
  const { data } = selected.stream;
  const ofAll = (/** @type {number} */ weight) =>
    `${percent(weight / selected.sums.whole)} (${amount(data, weight)})`;
  const ofBox = (/** @type {[string, number]} */ [text, weight]) =>
    weight < box.total ? `${text} (${percent(weight / box.total)})` : text;
  const texts = [`total ${ofAll(box.total)} · self ${ofAll(box.own)}`];
  const [change, waits] = [selected.changeOf(box), waitsOf(box)];
  if (change) texts.push(describeChange(data, change));
  if (waits.length > 0) texts.push(`waiting: ${waits.map(ofBox).join(", ")}`);
  const parts = [element("b", "", box.name), ...texts.map((text) => element("div", "", text))];
  if (box.fn === ALL) return parts;

  const [hottest, ...others] = linesOf(box).slice(0, LISTED_LINES).map(ofBox);
  const kind = box.inlined > 0 ? ofBox(["inlined", box.inlined]) : "";
  const tiers = tiersOf(box).map(ofBox).join(", ");
  const paint = tiers || (box.paint === "inlined" ? "" : PAINTS[box.paint].text);
  const place = [paint, kind, data.libraries[box.fn], hottest].filter(Boolean).join(" · ");
  return [...parts, ...[place, ...others].map((text) => element("div", "place", text))];
}
