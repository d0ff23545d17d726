// What the user has chosen of a history. It is the `query` of a view, and so a part of the URL.

import { periodFromText, periodToText } from "./times.js";

/** @typedef {import("./times.js").Period} Period */

/**
 * @typedef {object} Query
 * @property {Period | null} chart What the chart shows, unless that is the whole history.
 * @property {Period | null} range What the graph shows, unless that is all of the chart.
 * @property {Period | null} baseline What it is compared with.
 * @property {string[]} where Each `key=value`.
 * @property {string} by The key that divides the chart, or nothing for the service.
 * @property {string} follow The function that the chart is of, if any.
 * @property {string} show What a graph of waits is of, unless it is of all: `hide-idle` or `blame`.
 */

/** @param {string} text @returns {Query} */
export function parseQuery(text) {
  const parameters = new URLSearchParams(text);
  const [chart, range, baseline] = ["chart", "range", "baseline"].map((key) =>
    periodFromText(parameters.get(key) ?? ""),
  );
  const [by, follow, show] = ["by", "follow", "show"].map((key) => parameters.get(key) ?? "");
  return { chart, range, baseline, where: parameters.getAll("where"), by, follow, show };
}

/** For the URL and for the server. @param {Partial<Query> & {stream?: string, format?: string}} query */
export function formatQuery({ chart, range, baseline, where = [], ...texts }) {
  const parameters = new URLSearchParams();
  for (const [key, period] of Object.entries({ chart, range, baseline }))
    if (period) parameters.append(key, periodToText(period));
  for (const condition of where) parameters.append("where", condition);
  for (const [key, text] of Object.entries(texts)) if (text) parameters.append(key, text);
  return parameters.toString();
}
