// The test of `stackpulse-user diff`, for any box and any choice of threads. `profile/diff` explains it.

import { amount, data, percent, sum, sumVariances } from "./data.js";

/** @typedef {{before: number, after: number, noise: number}} Change */
/** @typedef {{amount: number, variance: number, dispersion: number}} Estimate */
/** @typedef {import("./boxes.js").Box} Box */

/**
 * Returns a function that tells how a box changed in the chosen threads.
 * @param {import("./data.js").Comparison} comparison @param {boolean[]} threads
 * @returns {(box: Box) => Change}
 */
export function comparer({ basis, test, countBefore, runs }, threads) {
  const estimators = runs.map((run, index) => estimator(run, index, basis, threads));
  return (box) => {
    const estimates = estimators.map((estimate) => estimate(box));
    const [before, after] = [estimates.slice(0, countBefore), estimates.slice(countBefore)].map(
      mean,
    );
    const crossed = before.amount * after.dispersion + after.amount * before.dispersion;
    const sampling = Math.max(crossed, before.variance + after.variance);
    const pooled = (before.squares + after.squares) / Math.max(runs.length - 2, 1);
    const betweenRuns = pooled / before.count + pooled / after.count;
    const noise = Math.max(test.sampling * Math.sqrt(sampling), test.runs * Math.sqrt(betweenRuns));
    return { before: before.amount, after: after.amount, noise };
  };
}

/**
 * @param {import("./data.js").Run} run @param {number} index @param {string} basis
 * @param {boolean[]} threads
 * @returns {(box: Box) => Estimate}
 */
function estimator(run, index, basis, threads) {
  const [weights, variances] = [sum(index, index + 1, threads), sumVariances(run, index, threads)];
  // A share is one of the chosen threads.
  const isShare = basis === "share";
  const whole = Math.max(isShare ? weights.whole * data.weightStep : run.whole, 1);
  const all = Math.max(isShare ? variances.whole : run.independentVariance, whole * run.period);
  const unit = isShare ? whole : basis === "per-second" ? run.seconds : 1;
  return (box) => {
    const weight = box.totalIn(weights) * data.weightStep;
    const own = Math.max(box.totalIn(variances), weight * run.period);
    const [rest, share] = [Math.max(all - own, 0), weight / whole];
    const variance = isShare
      ? own * (1 - share) ** 2 + rest * share ** 2
      : Math.min(own, run.wholeVariance + rest);
    const dispersion = weight > 0 ? variance / weight : all / whole;
    return { amount: weight / unit, variance: variance / unit ** 2, dispersion: dispersion / unit };
  };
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
function verdict({ before, after, noise }) {
  return Math.abs(after - before) <= noise ? "within noise" : after > before ? "grew" : "shrank";
}

/** @param {Change} change */
export function describeChange(change) {
  const basis = data.comparison?.basis;
  const [before, after, noise] = [change.before, change.after, change.noise].map((value) =>
    basis === "share"
      ? percent(value)
      : amount(value / data.weightStep) + (basis === "per-second" ? "/s" : ""),
  );
  return `${before} before, ${after} after, noise ±${noise}: ${verdict(change)}`;
}
