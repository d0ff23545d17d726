// The test of `stackpulse-user diff`, for any box and any choice of threads. `profile/diff` explains it.

import { sum, withCallers } from "./sums.js";
import { amount, percent } from "./words.js";

/**
 * @typedef {object} Comparison
 * @property {"per-run" | "per-second" | "share"} basis
 * @property {Test} boxTest
 * @property {Test} functionTest That of the table, for a function's self time.
 * @property {number} countBefore How many of the runs are the earlier ones.
 * @property {Run[]} runs
 */

/**
 * @typedef {object} Run Its numbers are in the stream's unit, not in steps.
 * @property {number} seconds
 * @property {number} period
 * @property {number} whole
 * @property {number} independentVariance Of the whole, if its samples were independent.
 * @property {number} wholeVariance Of the whole, as its timeline shows it.
 * @property {number[]} variances Of each weight in its slice.
 */

/** @typedef {{sampling: number, runs: number}} Test How many standard errors a real change exceeds. */
/** @typedef {{before: number, after: number, noise: number}} Change */
/** @typedef {{amount: number, variance: number, dispersion: number}} Estimate */
/** @typedef {import("./boxes.js").Box} Box */
/** @typedef {import("./stream.js").Data} Data */
/** @typedef {import("./stream.js").Stream} Stream */

/**
 * Returns a function that tells how a box changed in the chosen threads.
 * @param {Stream} stream @param {Comparison} comparison @param {boolean[]} threads
 * @returns {(box: Box) => Change}
 */
export function comparer(stream, comparison, threads) {
  const { boxTest, functionTest, countBefore, runs } = comparison;
  const estimators = runs.map((_, index) => estimator(stream, comparison, index, threads));
  return (box) => {
    const estimates = estimators.map((estimate) => estimate(box));
    const [before, after] = [estimates.slice(0, countBefore), estimates.slice(countBefore)].map(
      mean,
    );
    const crossed = before.amount * after.dispersion + after.amount * before.dispersion;
    const sampling = Math.max(crossed, before.variance + after.variance);
    const pooled = (before.squares + after.squares) / Math.max(runs.length - 2, 1);
    const betweenRuns = pooled / before.count + pooled / after.count;
    const test = box.isSelfTime ? functionTest : boxTest;
    const noise = Math.max(test.sampling * Math.sqrt(sampling), test.runs * Math.sqrt(betweenRuns));
    return { before: before.amount, after: after.amount, noise };
  };
}

/**
 * @param {Stream} stream @param {Comparison} comparison @param {number} index Of the run.
 * @param {boolean[]} threads
 * @returns {(box: Box) => Estimate}
 */
function estimator(stream, { basis, runs }, index, threads) {
  const [run, { weightStep }] = [runs[index], stream.data];
  const weights = sum(stream, [index, index + 1], threads);
  const variances = sumVariances(stream, run, index, threads);
  // A share is one of the chosen threads.
  const isShare = basis === "share";
  const whole = Math.max(isShare ? weights.whole * weightStep : run.whole, 1);
  const all = Math.max(isShare ? variances.whole : run.independentVariance, whole * run.period);
  const unit = isShare ? whole : basis === "per-second" ? run.seconds : 1;
  return (box) => {
    const weight = box.totalIn(weights) * weightStep;
    const own = Math.max(box.totalIn(variances), weight * run.period);
    const [rest, share] = [Math.max(all - own, 0), weight / whole];
    const variance = isShare
      ? own * (1 - share) ** 2 + rest * share ** 2
      : Math.min(own, run.wholeVariance + rest);
    const dispersion = weight > 0 ? variance / weight : all / whole;
    return { amount: weight / unit, variance: variance / unit ** 2, dispersion: dispersion / unit };
  };
}

/**
 * The sampling variance of each node in one run.
 * @param {Stream} stream @param {Run} run @param {number} index @param {boolean[]} threads
 */
function sumVariances(stream, run, index, threads) {
  const { slices, entryNodes, entryThreads } = stream.data;
  const own = new Float64Array(stream.nodeCount);
  run.variances.forEach((variance, at) => {
    const entry = slices[index][2 * at];
    if (threads[entryThreads[entry]]) own[entryNodes[entry]] += variance;
  });
  return withCallers(stream, own);
}

/** @param {Estimate[]} runs */
function mean(runs) {
  const count = runs.length;
  const average = (/** @type {(run: Estimate) => number} */ field) =>
    runs.reduce((total, run) => total + field(run), 0) / count;
  const middle = average((run) => run.amount);
  return {
    amount: middle,
    variance: average((run) => run.variance) / count,
    dispersion: average((run) => run.dispersion) / count,
    squares: average((run) => (run.amount - middle) ** 2) * count,
    count,
  };
}

/** @param {Change} change */
export function verdict({ before, after, noise }) {
  return Math.abs(after - before) <= noise ? "within noise" : after > before ? "grew" : "shrank";
}

/** `1.25 s`, `12.5 ms/s` or `12.5%`. @param {Data} data @param {number} value */
function onBasis(data, value) {
  const basis = data.comparison?.basis;
  if (basis === "share") return percent(value);
  return amount(data, value / data.weightStep) + (basis === "per-second" ? "/s" : "");
}

/** `+1.25 s`; of shares, points. @param {Data} data @param {Change} change */
export function describeDelta(data, { before, after }) {
  const size = onBasis(data, Math.abs(after - before)).replace("<0.1", "0.0");
  return (after < before ? "-" : "+") + size.replace("%", "");
}

/** @param {Data} data @param {Change} change */
export function describeChange(data, change) {
  const [before, after, noise] = [change.before, change.after, change.noise].map((value) =>
    onBasis(data, value),
  );
  return `${before} before, ${after} after, noise ±${noise}: ${verdict(change)}`;
}
