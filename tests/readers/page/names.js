// Searches in a real profile: every name finds itself, and no pattern blocks the page.

import assert from "node:assert/strict";
import { search } from "./gestures.js";
import { assertShare, shareIn } from "./report.js";

/** @typedef {import("./gestures.js").Page} Page */
/** @typedef {import("./report.js").Report} Report */

const MAX_BLOCKED_MS = 200;
/** Each takes a backtracking engine minutes on long names, has very many states, or finds all. */
const HARD_PATTERNS = [
  ".*<.*>.*::run",
  ".*<.*>.*<.*>.*::.*::.*run",
  "(.*)*(.+)+_x$",
  "^(\\w+:*)+$",
  "[a-m].{40}[n-z].{9}$",
  "e*",
];

/** Returns how many names there are. @param {Page} page @param {Report} report */
export async function checkEveryName(page, report) {
  const { rows, profile } = report("-n", "0");
  const states = report("--by", "state").rows.filter((row) => row.name !== "running");
  /** @type {{names: string[], shortNames: (string | null)[], paints: string[]}[]} */
  const [data] = JSON.parse((await page.textContent("#data")) ?? "");
  const shortNames = new Map(data.names.map((name, fn) => [name, data.shortNames[fn]]));
  const markers = new Set(data.names.filter((_, fn) => data.paints[fn] === "marker"));

  /** For each text, the totals of the functions that are printed so. @type {Map<string, number[]>} */
  const totals = new Map();
  for (const { name, total } of [
    ...rows,
    ...states.map((it) => ({ ...it, name: `[${it.name}]` })),
  ]) {
    // A marker's row has only the stacks without any code.
    const weights = markers.has(name) ? [total.weight, 0] : [total.weight];
    for (const text of [name, shortNames.get(name)])
      if (text) totals.set(text, [...(totals.get(text) ?? []), ...weights]);
  }

  // Thousands of searches take less time with less to draw.
  await page.setViewportSize({ width: 720, height: 200 });
  const answers = await page.evaluate(
    async (texts) => {
      const field = /** @type {HTMLInputElement} */ (document.getElementById("search"));
      const output = /** @type {HTMLElement} */ (document.getElementById("matched"));
      const told = [];
      for (const text of texts) {
        field.value = text;
        field.dispatchEvent(new Event("input"));
        while (output.ariaBusy === "true") await new Promise((done) => setTimeout(done));
        told.push(output.textContent);
      }
      return told;
    },
    [...totals.keys()],
  );
  [...totals].forEach(([text, weights], at) => {
    if (weights.length === 1) return assertShare(answers[at], weights[0], profile.weight, text);
    const [shown, least] = [shareIn(answers[at]), Math.max(...weights) / profile.weight];
    assert(shown > 0 && shown >= least - 0.001, `${text}: ${answers[at]}`);
  });
  return totals.size;
}

/**
 * Returns the longest that the page was blocked. That is in CPU time of its thread, to which other
 * work on the machine adds nothing.
 * @param {import("../browser.js").Browser} browser @param {Page} page @param {Report} report
 */
export async function checkHardPatterns(browser, page, report) {
  const whole = report("-n", "1").profile.weight;
  // This view has the most boxes to mark.
  await page.click("#invert");
  await browser.startTracing(page, { categories: ["disabled-by-default-devtools.timeline"] });
  const answers = [];
  for (const pattern of HARD_PATTERNS) answers.push((await search(page, `(?i)${pattern}`)) ?? "");
  /** @type {{traceEvents: {name: string, tdur?: number}[]}} */
  const { traceEvents } = JSON.parse((await browser.stopTracing()).toString());
  await page.click("#reset");

  // `--focus` tries a regex that no name matches on paths, and the others could match one.
  for (const at of [0, 1, 2]) {
    const { weight } = report("-n", "1", "--focus", `(?i)${HARD_PATTERNS[at]}`).profile;
    assertShare(answers[at], weight, whole, HARD_PATTERNS[at]);
  }
  answers.forEach(shareIn);
  const tasks = traceEvents.filter((it) => it.name === "RunTask");
  const longest = tasks.reduce((most, it) => Math.max(most, (it.tdur ?? 0) / 1000), 0);
  assert(longest > 0 && longest < MAX_BLOCKED_MS, `a task took ${longest} ms`);
  return longest;
}
