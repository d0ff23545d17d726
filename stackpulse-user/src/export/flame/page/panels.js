// The text around the graph. Names come from the target, so they only ever become text nodes.

import {
  amount,
  byId,
  data,
  isComparison,
  namesakes,
  nodeCount,
  parents,
  percent,
  streams,
} from "./data.js";
import { describeChange } from "./noise.js";
import { colour, PAINTS, shade } from "./paint.js";

/** @typedef {import("./data.js").Sums} Sums */

const LISTED_FUNCTIONS = 40;
const LISTED_THREADS = 500;

/** @param {string} tag @param {string} className @param {...(string | Node)} children */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * Builds a radio button for each stream, unless there is only one. Returns the buttons.
 * @param {(index: number) => void} onPick
 */
export function streamPicker(onPick) {
  if (streams.length === 1) return [];
  byId("streams").hidden = false;
  byId("keys").append(" · s switches streams");
  return streams.map(({ name, total }, index) => {
    const radio = document.createElement("input");
    Object.assign(radio, { type: "radio", name: "stream", checked: index === 0 });
    radio.addEventListener("change", () => onPick(index));
    byId("streams").append(
      element("label", "", radio, element("b", "", name), " ", element("span", "", total)),
    );
    return radio;
  });
}

export function showHeading() {
  document.title = data.title;
  document.querySelector("h1")?.replaceChildren(data.title);
  byId("captions").replaceChildren(...data.captions.map((caption) => element("div", "", caption)));
  if (data.caveats.length > 0)
    byId("captions").append(element("div", "caveat", data.caveats.join(" · ")));
}

export function showLegend() {
  const keys = isComparison
    ? [
        ["grew", shade({ before: 1, after: 3, noise: 0 })],
        ["shrank", shade({ before: 3, after: 1, noise: 0 })],
        ["within noise", shade({ before: 1, after: 1, noise: 0 })],
      ]
    : Object.keys(PAINTS)
        .filter((paint) => data.paints.includes(paint))
        .map((paint) => [PAINTS[paint].text, colour(paint)]);
  const swatches = keys.map(([text, fill]) => {
    const swatch = element("span", "", text);
    swatch.style.setProperty("--paint", fill);
    return swatch;
  });
  byId("legend").replaceChildren(...swatches);
}

/** @param {Sums} sums @param {(name: string) => void} onPick */
export function showHottest(sums, onPick) {
  const own = new Float64Array(data.names.length);
  for (let node = 0; node < nodeCount; node++) {
    if (sums.own[node] === 0) continue;
    // A wait belongs to the code that waits, not to the marker of its state.
    const isState = data.paints[data.nodeLabels[node]] === "marker" && parents[node] >= 0;
    own[namesakes[data.nodeLabels[isState ? parents[node] : node]]] += sums.own[node];
  }
  const labels = [...own.keys()]
    .filter((label) => own[label] > 0)
    .toSorted((a, b) => own[b] - own[a]);
  const buttons = labels.slice(0, LISTED_FUNCTIONS).map((label) => {
    const name = data.names[label];
    const share = element("span", "share", percent(own[label] / sums.whole));
    const button = element(
      "button",
      "",
      element("span", "name", data.shortNames[label] ?? name),
      share,
    );
    button.title = name;
    button.style.setProperty("--paint", colour(data.paints[label]));
    button.style.setProperty("--bar", `${(100 * own[label]) / own[labels[0]]}%`);
    button.addEventListener("click", () => onPick(name));
    return button;
  });
  byId("hottest").replaceChildren(...buttons);
}

/**
 * Builds the list that edits `chosen`. Returns a function that shows the choice.
 * @param {boolean[]} chosen @param {() => void} onChange
 */
export function threadPicker(chosen, onChange) {
  const weights = data.threads.map(() => 0);
  for (const slice of data.slices) {
    for (let at = 0; at < slice.length; at += 2)
      weights[data.entryThreads[slice[at]]] += slice[at + 1];
  }
  const whole = weights.reduce((a, b) => a + b, 0);
  const threads = [...weights.keys()]
    .filter((it) => weights[it] > 0)
    .toSorted((a, b) => weights[b] - weights[a]);
  const choice = (/** @type {string} */ text, /** @type {(thread: number) => boolean} */ keeps) => {
    const button = element("button", "", text);
    button.addEventListener("click", () => {
      for (const thread of threads) chosen[thread] = keeps(thread);
      onChange();
    });
    return button;
  };
  byId("thread-list").replaceChildren(
    choice("all", () => true),
    " ",
    choice("none", () => false),
  );
  const checkboxes = threads.slice(0, LISTED_THREADS).map((thread) => {
    const checkbox = Object.assign(document.createElement("input"), { type: "checkbox" });
    checkbox.addEventListener("change", () => {
      chosen[thread] = checkbox.checked;
      onChange();
    });
    const name = element("span", "name", data.threads[thread]);
    const share = element("span", "share", percent(weights[thread] / whole));
    byId("thread-list").append(
      element(
        "label",
        "",
        checkbox,
        name,
        share,
        choice("only", (it) => it === thread),
      ),
    );
    return checkbox;
  });
  return () => {
    checkboxes.forEach((checkbox, index) => (checkbox.checked = chosen[threads[index]]));
    const count = threads.filter((thread) => chosen[thread]).length;
    const part = count < threads.length ? `${count} of ` : "";
    const noun = threads.length === 1 ? "thread" : "threads";
    document.querySelector("summary")?.replaceChildren(`${part}${threads.length} ${noun}`);
  };
}

/**
 * @param {import("./boxes.js").Box} box @param {number} whole
 * @param {import("./noise.js").Change | undefined} change
 * @param {{clientX: number, clientY: number}} at
 */
export function showTooltip(box, whole, change, { clientX, clientY }) {
  const part = (/** @type {number} */ weight) => `${percent(weight / whole)} (${amount(weight)})`;
  const lines = [
    element("b", "", box.name),
    element("div", "", `total ${part(box.total)} · self ${part(box.own)}`),
  ];
  if (change) lines.push(element("div", "", describeChange(change)));
  const place = [PAINTS[data.paints[box.label]]?.text, data.places[data.nodePlaces[box.node]]];
  lines.push(element("div", "place", place.filter(Boolean).join(" · ")));

  const tooltip = byId("tooltip");
  tooltip.replaceChildren(...lines);
  tooltip.hidden = false;
  const { offsetWidth, offsetHeight } = tooltip;
  const x = Math.max(Math.min(clientX + 14, innerWidth - offsetWidth - 8), 0);
  const y = clientY + 18 + offsetHeight < innerHeight ? clientY + 18 : clientY - offsetHeight - 12;
  tooltip.style.translate = `${x}px ${y}px`;
}
