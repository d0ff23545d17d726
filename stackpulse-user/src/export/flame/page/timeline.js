// Activity over time, on which a range is selected.

import { byId } from "./dom.js";
import { colour, PAINTS, surface, themed } from "./paint.js";
import { moment } from "./words.js";

/** @typedef {import("./selection.js").Selected} Selected */
/** @typedef {import("./sums.js").Span} Span */

const AXIS_HEIGHT = 15;
const TICK_SECONDS = [0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 300, 600, 1800, 3600, 21600, 86400];
/** A pointer that moves fewer pixels than this has clicked, which selects all, or a live moment. */
const MIN_DRAG = 3;

export class Timeline {
  #canvas = /** @type {HTMLCanvasElement} */ (byId("timeline"));
  /** @type {Selected | undefined} */
  #selected;
  /** For each slice, its weight by the paint of the innermost frame. @type {number[][]} */
  #bars = [];

  /** @param {(range: Span | null, how: "dragging" | "dragged" | "keys") => void} onSelect */
  constructor(onSelect) {
    const canvas = this.#canvas;
    /** While it is dragged: from where, and over which range. */
    let drag = /** @type {{x: number, range: Span | null} | undefined} */ (undefined);
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      drag = { x: event.offsetX, range: null };
    });
    canvas.addEventListener("pointermove", ({ offsetX }) => {
      if (!drag || (!drag.range && Math.abs(offsetX - drag.x) < MIN_DRAG)) return;
      const [a, b] = [drag.x, offsetX].map((x) => this.#sliceAt(x));
      drag.range = this.#inSeconds([Math.min(a, b), Math.max(a, b) + 1]);
      onSelect(drag.range, "dragging");
    });
    for (const type of ["pointerup", "pointercancel"]) {
      canvas.addEventListener(type, () => {
        if (drag) onSelect(drag.range ?? this.#clicked(drag.x), "dragged");
        drag = undefined;
      });
    }
    canvas.addEventListener("keydown", (event) => {
      const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!direction || !this.#selected || event.altKey || event.metaKey) return;
      event.stopPropagation();
      onSelect(this.#inSeconds(stepped(this.#selected, direction, event.shiftKey)), "keys");
    });
  }

  /** What has grown from the start until some moment is what was held then. @param {number} x */
  #clicked(x) {
    return this.#selected?.stream.data.isLive ? this.#inSeconds([0, this.#sliceAt(x) + 1]) : null;
  }

  /** @param {number} x */
  #sliceAt(x) {
    const count = this.#selected?.stream.sliceCount ?? 1;
    return Math.min(Math.max(Math.floor((x / this.#canvas.clientWidth) * count), 0), count - 1);
  }

  /** Nothing if they are all. @param {Span} slices @returns {Span | null} */
  #inSeconds([from, to]) {
    const stream = this.#selected?.stream;
    if (!stream || to - from >= stream.sliceCount) return null;
    return [from * stream.sliceSeconds, to * stream.sliceSeconds];
  }

  /** @param {Selected} selected */
  show(selected) {
    const [{ stream, threads }, last] = [selected, this.#selected];
    this.#selected = selected;
    this.#canvas.hidden = stream.data.comparison !== null || stream.nodeCount === 0;
    if (this.#canvas.hidden) return;
    if (stream !== last?.stream || threads.some((it, at) => it !== last.threads[at]))
      this.#bars = barsOf(selected);
    this.draw();
  }

  draw() {
    if (!this.#selected || this.#canvas.hidden) return;
    const { stream, slices, isNarrowed } = this.#selected;
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    const context = surface(this.#canvas, width, height);
    const [step, floor] = [width / stream.sliceCount, height - AXIS_HEIGHT];
    const tallest = Math.max(...this.#bars.map((bar) => bar.reduce((a, b) => a + b)));
    const fills = Object.keys(PAINTS).map((paint) => colour(paint));
    this.#bars.forEach((bar, slice) => {
      context.globalAlpha = slices[0] <= slice && slice < slices[1] ? 1 : 0.25;
      const [left, right] = [slice, slice + 1].map((edge) => Math.round(edge * step));
      let y = floor;
      bar.forEach((weight, paint) => {
        const rise = (weight / tallest) * (floor - 5);
        context.fillStyle = fills[paint];
        // Slices can be narrower than a pixel, and none may vanish.
        context.fillRect(left, (y -= rise), Math.max(right - left - (step > 5 ? 1 : 0), 1), rise);
      });
    });

    context.globalAlpha = 1;
    context.font = "10px system-ui, sans-serif";
    context.fillStyle = themed("--faint");
    const span = stream.sliceCount * stream.sliceSeconds;
    const room = Math.max(context.measureText(moment(stream, 0)).width + 50, 80);
    const tick = TICK_SECONDS.find((it) => (it / span) * width > room) ?? (span * room) / width;
    for (let seconds = 0; seconds < span - tick / 2; seconds += tick) {
      const x = Math.round((seconds / span) * width);
      context.fillRect(x, floor, 1, 4);
      context.fillText(moment(stream, seconds), x + 4, height - 4);
    }
    if (isNarrowed) {
      context.strokeStyle = themed("--accent");
      context.lineWidth = 2;
      context.strokeRect(slices[0] * step, 1, (slices[1] - slices[0]) * step, floor - 1);
    }
  }
}

/** @param {Selected} selected */
function barsOf({ stream: { data, functions, waits }, threads }) {
  const paints = Object.keys(PAINTS);
  const entryPaints = data.entryNodes.map((node) => {
    const paint = waits[node] < 0 ? data.paints[functions[node]] : "wait";
    const isInlined = paint === "native" && data.siteInlined[data.nodeSites[node]];
    return paints.indexOf(isInlined ? "inlined" : paint);
  });
  let bar = paints.map(() => 0);
  return data.slices.map((slice) => {
    bar = bar.map((weight) => (data.isLive ? weight : 0));
    for (let at = 0; at < slice.length; at += 2) {
      if (threads[data.entryThreads[slice[at]]]) bar[entryPaints[slice[at]]] += slice[at + 1];
    }
    return bar.map((weight) => Math.max(weight, 0));
  });
}

/**
 * The slices after an arrow key has moved the selection, or its end.
 * @param {Selected} selected @param {number} direction @param {boolean} resizes @returns {Span}
 */
function stepped({ stream: { sliceCount }, slices: [from, to], isNarrowed }, direction, resizes) {
  const step = direction * Math.ceil(sliceCount / 50);
  if (!isNarrowed) return [0, Math.abs(step)];
  if (resizes) return [from, Math.min(Math.max(to + step, from + 1), sliceCount)];
  const shift = Math.min(Math.max(step, -from), sliceCount - to);
  return [from + shift, to + shift];
}
