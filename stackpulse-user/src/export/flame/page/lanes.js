// A lane for each thread, which shows over time whether it ran or how it waited.

import { button, byId, element, moveFocusByArrows } from "./dom.js";
import { colour, surface } from "./paint.js";
import { sumThreads } from "./sums.js";
import { counted, moment, percent } from "./words.js";

/** @typedef {import("./selection.js").Selected} Selected */
/** @typedef {import("./stream.js").Stream} Stream */

const MAX_LANES = 200;
/** The paint of each state, from the bottom of a lane up. Any other is painted as the last. */
const LANE_STATES = [
  ["running", "native"],
  ["runnable", "inlined"],
  ["throttled", "jit"],
  ["gil-wait", "interpreted"],
  ["disk-wait", "kernel"],
  ["sleeping", "wait"],
];

export class Lanes {
  #panel = byId("lanes");
  /** @type {Selected | undefined} */
  #selected;
  /** By thread. `bars` has the weight of each state in each slice. */
  #lanes = /** @type {Map<number, {row: HTMLElement, bars: Float64Array}>} */ (new Map());
  #onChoose;

  /** @param {(threads: import("./view.js").Threads) => void} onChoose */
  constructor(onChoose) {
    this.#onChoose = onChoose;
    moveFocusByArrows(this.#panel, "button");
  }

  get isShown() {
    return !this.#panel.hidden;
  }

  /** Without a choice, they are shown if there are wakers. @param {Selected} selected @param {string} choice */
  show(selected, choice) {
    const { stream } = selected;
    const hasLanes = stream.data.comparison === null && stream.nodeCount > 0;
    this.#panel.hidden = !hasLanes || !(choice ? choice === "1" : stream.hasWakers);
    byId("toggle-lanes").hidden = !hasLanes;
    byId("toggle-lanes").ariaPressed = String(this.isShown);
    if (!this.isShown || selected === this.#selected) return;
    const threads = listedThreads(selected);
    if (stream !== this.#selected?.stream || threads.some((it) => !this.#lanes.has(it)))
      this.#build(stream, threads);
    this.#selected = selected;
    this.draw();
  }

  /** @param {Stream} stream @param {number[]} threads */
  #build(stream, threads) {
    const { data, sliceCount } = stream;
    const size = sliceCount * LANE_STATES.length;
    this.#lanes = new Map(
      threads.map((it) => [it, { row: this.#row(stream, it), bars: new Float64Array(size) }]),
    );
    const states = data.entryNodes.map((node) => {
      const name = stateOf(stream, node);
      return (LANE_STATES.findIndex((it) => it[0] === name) + 1 || LANE_STATES.length) - 1;
    });
    data.slices.forEach((weights, slice) => {
      for (let at = 0; at < weights.length; at += 2) {
        const bars = this.#lanes.get(data.entryThreads[weights[at]])?.bars;
        if (bars) bars[slice * LANE_STATES.length + states[weights[at]]] += weights[at + 1];
      }
    });
    const rest = new Set(data.entryThreads).size - threads.length;
    byId("lane-list").replaceChildren(
      ...[...this.#lanes.values()].map((lane) => lane.row),
      rest > 0 ? element("div", "note", `and ${counted(rest, "lighter thread")}`) : "",
    );
    byId("lane-states").replaceChildren(
      ...LANE_STATES.filter((_, state) => states.includes(state)).map(([name, paint]) => {
        const swatch = element("span", "", name);
        swatch.style.setProperty("--paint", colour(paint));
        return swatch;
      }),
    );
  }

  /** A click chooses the thread alone, and another all again. @param {Stream} stream @param {number} thread */
  #row(stream, thread) {
    const name = stream.data.threads[thread];
    const choose = () => {
      const only = !this.#selected?.threads.every((isChosen, it) => isChosen === (it === thread));
      this.#onChoose({ only, names: only ? [name] : [] });
    };
    const row = button("row", choose, element("canvas", ""), element("span", "", name));
    row.addEventListener("pointermove", ({ clientX }) => {
      const { left, width } = row.getBoundingClientRect();
      const slice = Math.floor(((clientX - left) / width) * stream.sliceCount);
      byId("lane-detail").textContent = describeSlice(stream, thread, slice);
    });
    row.addEventListener("pointerleave", () => byId("lane-detail").replaceChildren());
    return row;
  }

  draw() {
    if (!this.#selected || !this.isShown) return;
    const { stream, slices, threads } = this.#selected;
    const [{ unit, sliceNs, weightStep }, count] = [stream.data, LANE_STATES.length];
    const fills = LANE_STATES.map(([, paint]) => colour(paint));
    const first = byId("lane-list").firstElementChild;
    const [width, height] = [first?.clientWidth ?? 0, first?.clientHeight ?? 0];
    const lanes = [...this.#lanes.values()];
    const full =
      unit === "nanoseconds"
        ? sliceNs / weightStep
        : Math.max(...lanes.map(({ bars }) => bars.reduce((a, b) => Math.max(a, b), 0)));
    for (const [thread, { row, bars }] of this.#lanes) {
      row.ariaPressed = String(threads[thread]);
      const context = surface(/** @type {HTMLCanvasElement} */ (row.firstChild), width, height);
      for (let slice = 0; slice < stream.sliceCount; slice++) {
        const bar = bars.subarray(slice * count, (slice + 1) * count);
        const [left, right] = [slice, slice + 1].map((it) => (it * width) / stream.sliceCount);
        const [x, across] = [Math.round(left), Math.max(Math.round(right) - Math.round(left), 1)];
        const scale =
          height /
          Math.max(
            bar.reduce((a, b) => a + b),
            full,
          );
        context.globalAlpha = threads[thread] && slices[0] <= slice && slice < slices[1] ? 1 : 0.25;
        let y = height;
        bar.forEach((weight, state) => {
          if (weight === 0) return;
          context.fillStyle = fills[state];
          context.fillRect(x, (y -= weight * scale), across, weight * scale);
        });
      }
    }
  }
}

/** Those with samples, by name. Of too many, the chosen and the heaviest. @param {Selected} selected */
function listedThreads({ stream, threads }) {
  const [weights, names] = [sumThreads(stream, [0, stream.sliceCount]), stream.data.threads];
  const { compare } = new Intl.Collator("en", { numeric: true });
  return [...weights.keys()]
    .filter((it) => weights[it] > 0)
    .toSorted((a, b) => Number(threads[b]) - Number(threads[a]) || weights[b] - weights[a])
    .slice(0, MAX_LANES)
    .toSorted((a, b) => compare(names[a], names[b]));
}

/** @param {Stream} stream @param {number} node */
function stateOf({ data, functions, waits }, node) {
  return waits[node] < 0 ? "running" : data.names[functions[waits[node]]].slice(1, -1);
}

/**
 * What a thread mostly did in a slice: `db (12) at 1.5 s: 80.0% sleeping in read, woken by io`.
 * @param {Stream} stream @param {number} thread @param {number} slice
 */
function describeSlice(stream, thread, slice) {
  const { data, functions, parents, waits } = stream;
  const [weights, sums] = [
    data.slices[slice] ?? [],
    /** @type {Map<string, number>} */ (new Map()),
  ];
  for (let at = 0; at < weights.length; at += 2) {
    if (data.entryThreads[weights[at]] !== thread) continue;
    const leaf = data.entryNodes[weights[at]];
    let [node, waker] = [stream.owners[leaf], leaf];
    while (data.paints[functions[node]] === "kernel" && parents[node] >= 0) node = parents[node];
    while (waker > waits[leaf] && parents[waker] !== waits[leaf]) waker = parents[waker];
    const parts = [`${stateOf(stream, leaf)} in ${data.names[functions[node]]}`];
    if (waits[leaf] >= 0 && waker !== waits[leaf])
      parts.push(data.names[functions[waker]].slice(1, -1));
    sums.set(parts.join(", "), (sums.get(parts.join(", ")) ?? 0) + weights[at + 1]);
  }
  const [most] = [...sums].toSorted((a, b) => b[1] - a[1]);
  const whole = [...sums.values()].reduce((a, b) => a + b, 0);
  const doing = most ? `${percent(most[1] / whole)} ${most[0]}` : "no samples";
  return `${data.threads[thread]} at ${moment(stream, slice * stream.sliceSeconds)}: ${doing}`;
}
