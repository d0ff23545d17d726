// Times of a history. They are milliseconds since 1970: in UTC in a URL, and local on the screen.

/** @typedef {[number, number]} Period From a time, and up to another. */

export const MINUTE_MS = 60_000;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;
const TICKS_MS = [1, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 10_800, 21_600, 43_200].map(
  (seconds) => seconds * 1000,
);

/** As `--from` and `--to` take them. @param {Period} period */
export function periodToText(period) {
  return period.map((ms) => new Date(ms).toISOString().replace(".000", "")).join("..");
}

/** Nothing if it makes no sense. @param {string} text @returns {Period | null} */
export function periodFromText(text) {
  const [from, to] = text.split("..").map((it) => Date.parse(it.replace(/ (?=\d\d:\d\d$)/, "+")));
  return from >= 0 && from < to ? [from, to] : null;
}

/** The value of a `datetime-local` field. @param {number} ms */
export function localField(ms) {
  return new Date(ms - new Date(ms).getTimezoneOffset() * MINUTE_MS).toISOString().slice(0, 19);
}

/** `Sat, Mar 14, 03:10 – 03:12 UTC`. @param {Period} period */
export function describePeriod([from, to]) {
  const format = new Intl.DateTimeFormat(undefined, {
    weekday: "short",
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    second: from % MINUTE_MS || to % MINUTE_MS ? "2-digit" : undefined,
    hourCycle: "h23",
    timeZoneName: "short",
  });
  return format.formatRange(from, to);
}

/**
 * Round local times in a period, `count` at most, each with its text.
 * @param {Period} period @param {number} count @returns {Generator<[number, string]>}
 */
export function* timeTicks([from, to], count) {
  const least = (to - from) / count;
  const step = TICKS_MS.find((it) => it >= least) ?? Math.ceil(least / DAY_MS) * DAY_MS;
  const midnight = new Date(from).setHours(0, 0, 0, 0);
  for (let steps = Math.max(Math.floor((from - midnight - HOUR_MS) / step), 0); ; steps++) {
    // By the clock and not by the time that has passed, which differ when summer time begins.
    const date = new Date(midnight);
    if (!(date.setHours(0, 0, 0, steps * step) < to)) return;
    const clock = localField(date.getTime()).slice(11, step < MINUTE_MS ? 19 : 16);
    const day = () =>
      date.toLocaleDateString(undefined, { weekday: "short", month: "short", day: "numeric" });
    if (date.getTime() >= from) yield [date.getTime(), clock === "00:00" ? day() : clock];
  }
}
