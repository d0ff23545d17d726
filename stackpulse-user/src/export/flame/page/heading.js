// The text around the graph: the title, the streams, the legend and the status.

import { byId, element } from "./dom.js";
import { colour, PAINTS, shade } from "./paint.js";
import { amount, moment, percent } from "./words.js";

/** @typedef {import("./stream.js").Data} Data */

/**
 * Builds a radio button for each stream, unless there is only one. Returns the buttons.
 * @param {Data[]} streams @param {(index: number) => void} onPick
 */
export function streamPicker(streams, onPick) {
  if (streams.length === 1) return [];
  byId("streams").hidden = false;
  byId("keys").append(" · s switches streams");
  return streams.map(({ name, total }, index) => {
    const radio = Object.assign(element("input", ""), { type: "radio", name: "stream" });
    radio.addEventListener("change", () => onPick(index));
    byId("streams").append(
      element("label", "", radio, element("b", "", name), " ", element("span", "", total)),
    );
    return radio;
  });
}

/** @param {Data} data */
export function showHeading(data) {
  document.title = data.title;
  document.querySelector("h1")?.replaceChildren(data.title);
  byId("captions").replaceChildren(...data.captions.map((caption) => element("div", "", caption)));
  if (data.caveats.length > 0)
    byId("captions").append(element("div", "caveat", data.caveats.join(" · ")));
}

/** @param {Data} data */
export function showLegend(data) {
  const isUsed = (/** @type {string} */ paint) =>
    paint === "inlined" ? data.siteInlined.includes(1) : data.paints.includes(paint);
  const keys = data.comparison
    ? [
        ["grew", shade({ before: 1, after: 3, noise: 0 })],
        ["shrank", shade({ before: 3, after: 1, noise: 0 })],
        ["within noise", shade({ before: 1, after: 1, noise: 0 })],
      ]
    : Object.keys(PAINTS)
        .filter(isUsed)
        .map((paint) => [PAINTS[paint].text, colour(paint)]);
  const swatches = keys.map(([text, fill]) => {
    const swatch = element("span", "", text);
    swatch.style.setProperty("--paint", fill);
    return swatch;
  });
  byId("legend").replaceChildren(...swatches);
}

/**
 * Says what is shown, or why nothing is.
 * @param {import("./selection.js").Selected} selected @param {import("./view.js").View} view
 * @param {import("./boxes.js").Box | undefined} zoom
 */
export function showStatus({ stream, sums, slices, isNarrowed }, view, zoom) {
  const [from, to] = slices.map((slice) => moment(stream, slice * stream.sliceSeconds));
  const live = slices[0] === 0 ? `held at ${to}` : `gained from ${from} to ${to}`;
  const time = stream.data.isLive ? live : `from ${from} to ${to}`;
  const parts = [
    `Showing ${amount(stream.data, sums.whole)}${isNarrowed ? ` ${time}` : ""}`,
    view.around && !zoom?.parent && `callers above and callees below: ${view.around}`,
    zoom?.parent && `zoomed to ${percent(zoom.total / sums.whole)}: ${zoom.name}`,
  ];
  byId("status").textContent = parts.filter(Boolean).join(" · ");

  const subject = zoom?.parent ? " of this box" : view.around ? " of this function" : "";
  byId("empty").hidden = Boolean(zoom?.total);
  byId("empty").textContent =
    stream.nodeCount === 0 ? "This profile is empty." : `No samples${subject} in this selection.`;
}
