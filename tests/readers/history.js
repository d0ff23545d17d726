// Uses `serve` as a person would: `history.js URL TOKEN`. `tests/views/serve.rs` tells what it holds.

import assert from "node:assert/strict";
import { VIEWPORT, withBrowser } from "./browser.js";
import { address, hover, lines, move, zoom } from "./page/gestures.js";

/** @typedef {import("./browser.js").Page} Page */

const [url, token] = process.argv.slice(2);
const SPIKE = "2026-03-18T14:37:00Z..2026-03-18T14:39:00Z";
const HOUR_BEFORE = "2026-03-18T13:37:00Z..2026-03-18T14:37:00Z";

/** Waits until the chart and the graph have come. @param {Page} page */
async function settle(page) {
  await page.waitForFunction(() => !document.querySelector("[aria-busy=true]"));
  assert.equal(await page.textContent("#problem"), "");
}

/** @param {Page} page @param {string} key */
async function chosen(page, key) {
  return new URLSearchParams((await address(page)).hash.slice(1)).get(key);
}

/**
 * As an eye finds it: between which shares of the chart's width something stands out above the rest.
 * @param {Page} page
 */
function spikeOnScreen(page) {
  return page.locator("#chart").evaluate((element) => {
    const canvas = /** @type {HTMLCanvasElement} */ (element);
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    const row = context.getImageData(0, 16, canvas.width, 1).data;
    // Neither the pale ground, nor the frame of a selection, which has next to no blue.
    const isFilled = (/** @type {number} */ x) =>
      row[4 * x + 3] > 90 && row[4 * x + 2] > 40 && Math.min(row[4 * x], row[4 * x + 2]) < 200;
    const xs = [...Array(canvas.width).keys()].filter((x) => x > 80 && isFilled(x));
    return [xs[0] + 0.5, xs[xs.length - 1] - 0.5].map((x) => x / canvas.width);
  });
}

/** @param {Page} page @param {number} from @param {number} to */
async function dragChart(page, from, to) {
  await move(page, "#chart", from, 2);
  await page.mouse.down();
  await move(page, "#chart", to, 2);
  await page.mouse.up();
  await settle(page);
}

/** @param {Page} page @param {...string} keys */
async function press(page, ...keys) {
  for (const key of keys) {
    await page.keyboard.press(key);
    await settle(page);
  }
}

/** @param {Page} page */
async function findAndCompare(page) {
  await page.goto(`${url}?token=${token}`);
  await settle(page);
  assert.equal((await address(page)).href, url);
  assert.deepEqual(await lines(page, "#series button"), ["cart", "search"]);
  await move(page, "#chart", 23 / 168, 2);
  assert.match(await page.innerText("#chart-tip"), /Nothing was recorded/);
  await move(page, "#chart", 50 / 168, 2);
  assert.match(await page.innerText("#chart-tip"), /new build of \/opt\/shop in cart.*a1 → b2/);

  const [left, right] = await spikeOnScreen(page);
  assert(right - left < 0.002, `${left} to ${right}`);
  await move(page, "#chart", left, 2);
  assert.match(await page.innerText("#chart-tip"), /busiest minute\s+4.5 CPUs/);
  await dragChart(page, left, left);
  await press(page, "Enter", "-");
  assert.equal(await chosen(page, "chart"), "2026-03-18T12:37:30Z..2026-03-18T16:37:30Z");
  const [from, to] = await spikeOnScreen(page);
  await dragChart(page, from, to);
  assert.equal(await chosen(page, "range"), SPIKE);
  assert.match((await lines(page, "#hottest .function"))[0], /compile_regex.* 66.7%/);
  const download = page.waitForEvent("download");
  await page.selectOption("#download", "folded");
  await (await download).saveAs("spike.folded");

  await page.keyboard.down("Shift");
  await dragChart(page, 60.5 / 241, 119.5 / 241);
  await page.keyboard.up("Shift");
  assert.equal(await chosen(page, "baseline"), HOUR_BEFORE);
  await press(page, "Escape");
  await page.selectOption("#compare", "the hour before");
  await settle(page);
  assert.equal(await chosen(page, "baseline"), HOUR_BEFORE);
  assert.match((await lines(page, "#hottest .function"))[0], /compile_regex/);
  assert.match(await hover(page, 0.4, 3), /compile_regex[^]*grew/);
  await zoom(page, 0.4, 3);
}

/** @param {Page} page */
async function filterAndFollow(page) {
  await page.goto(url);
  await settle(page);
  await page.selectOption("#stack-by", "endpoint");
  await settle(page);
  await page.locator("#series button", { hasText: "<img src=x>" }).click();
  await settle(page);
  assert.match((await lines(page, "#hottest .function"))[0], /<script>alert.* 100.0%/);
  await page.click("#chips button");
  await press(page, "f");
  await page.keyboard.type("service = search");
  await press(page, "Enter", "Escape", "o");
  assert.deepEqual(await lines(page, "#chips button"), ["service=search", "over time: rank"]);
  await press(page, "o", "ArrowLeft", "Shift+ArrowLeft");
  assert.match((await chosen(page, "range")) ?? "", /^2026-03-21T00:00:00Z..2026-03-21T00:15/);
  await press(page, "0", "p");
  assert.match((await chosen(page, "range")) ?? "", /^2026-03-18T14:3[78]:00Z/);
  await page.fill("#range-to", "2026-03-18T21:00");
  await press(page, "Escape");
  assert.match((await chosen(page, "range")) ?? "", /T15:30:00Z$/);
  await press(page, "0", "s");
  assert.match(await page.innerText("#captions"), /1.68 GB.* held at its end/);
}

await withBrowser(async (browser) => {
  /** @type {string[]} */
  const faults = [];
  const newPage = async (/** @type {string} */ timezoneId) => {
    const page = await browser.newPage({ viewport: VIEWPORT, timezoneId, locale: "en-GB" });
    page.setDefaultTimeout(120_000);
    page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
    page.on("dialog", (dialog) => faults.push(dialog.message()) && dialog.dismiss());
    return page;
  };
  try {
    const [page, colleague] = [await newPage("Europe/Berlin"), await newPage("Asia/Kolkata")];
    await findAndCompare(page);

    await colleague.goto((await address(page)).href);
    await colleague.fill("#token", token);
    await press(colleague, "Enter");
    for (const part of ["#status", "#hottest", "#zoomed"])
      assert.equal(await colleague.innerText(part), await page.innerText(part));
    assert.match(await colleague.innerText("#status"), /zoomed to 66.7%: compile_regex/);
    assert.equal(await colleague.inputValue("#range-from"), "2026-03-18T20:07");

    await filterAndFollow(colleague);
  } finally {
    assert.deepEqual(faults, []);
  }
});
