// The JSON of `report`, and how the page's rounded numbers are held against it.

import assert from "node:assert/strict";

/** @typedef {{weight: number}} Total */
/** @typedef {{name: string, place: string, depth: number, self: Total, total: Total}} Row */
/** @typedef {{profile: Total, rows: Row[], nodes: Row[], callers: Row[], callees: Row[]} & Row} Json */
/** @typedef {(...options: string[]) => Json} Report */

const NANOSECONDS = { ns: 1, µs: 1e3, ms: 1e6, s: 1e9 };

/** The first share in a text. One below 0.05% is given as half of that. @param {string} text */
export function shareIn(text) {
  const [, isTiny, number] = /(<?)(\d+\.\d)%/.exec(text) ?? assert.fail(`no share in ${text}`);
  return isTiny ? 0.00025 : Number(number) / 100;
}

/** @param {string} text @param {number} part @param {number} whole @param {string} what */
export function assertShare(text, part, whole, what) {
  const [shown, share] = [shareIn(text), part / whole || 0];
  // Nearly all is 99.9%.
  const isClose = Math.abs(shown - share) <= (shown.toFixed(3) === "0.999" ? 0.001 : 0.0005) + 1e-9;
  assert(isClose && (shown === 0) === (share === 0), `${what}: ${text}, not ${100 * share}%`);
}

/** To its last digit. @param {string} text @param {number} weight @param {string} what */
export function assertTime(text, weight, what) {
  const [, number, decimals = "", unit] =
    /(\d+(?:\.(\d+))?) ([nµm]?s)\b/.exec(text) ?? assert.fail(`no time in ${text}`);
  const value = weight / NANOSECONDS[/** @type {keyof typeof NANOSECONDS} */ (unit)];
  const error = Math.abs(Number(number) - value) * 10 ** decimals.length;
  assert(error <= 0.5 + 1e-9, `${what}: ${text}, not ${weight} ns`);
}
