// Numbers as text, in the same words as `report` has for them.

/**
 * As `toFixed`, but a tie goes to the even digit, as in Rust.
 * @param {number} value @param {number} decimals
 */
function fixed(value, decimals) {
  const isTie = (value * 2 ** (decimals + 1)) % 2 === 1;
  const below = Math.floor(value * 10 ** decimals);
  return (isTie && below % 2 === 0 ? below / 10 ** decimals : value).toFixed(decimals);
}

/** Only all is `100.0%`, and only nothing is `0.0%`. @param {number} share */
export function percent(share) {
  const value = share * 100 || 0;
  if (value > 0 && value < 0.05) return "<0.1%";
  return value > 99.9 && value < 100 ? "99.9%" : `${fixed(value, 1)}%`;
}

const AMOUNT_UNITS = new Map([
  ["nanoseconds", [" ns", " µs", " ms", " s"]],
  ["bytes", [" B", " kB", " MB", " GB"]],
]);

/** `1.25 s`, `3.40 G`. @param {import("./stream.js").Data} data @param {number} weight In steps. */
export function amount(data, weight) {
  const units = AMOUNT_UNITS.get(data.unit) ?? ["", " k", " M", " G"];
  const exact = Math.round(weight * data.weightStep);
  if (data.unit === "events" && exact < 1e6) return exact.toLocaleString("en");
  const power = Math.min(3, Math.floor(Math.log10(Math.max(exact, 1)) / 3));
  const value = exact / 1000 ** power;
  return fixed(value, power === 0 || value >= 100 ? 0 : value >= 10 ? 1 : 2) + units[power];
}

/** `1 thread`, `1,200 threads`. @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Seconds from the start, as `--from` takes them; in a long profile, the time of day.
 * @param {import("./stream.js").Stream} stream @param {number} seconds
 */
export function moment(stream, seconds) {
  const span = stream.sliceCount * stream.sliceSeconds;
  if (span < 600) return `${Number(seconds.toFixed(6))} s`;
  const date = new Date(stream.data.startMs + seconds * 1000);
  return span < 86400 ? date.toLocaleTimeString() : date.toLocaleString();
}
