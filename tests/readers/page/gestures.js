// What a person does with the flame graph's page, and sees on it.

import assert from "node:assert/strict";

/** @typedef {import("../browser.js").Page} Page */
/** @typedef {Record<string, Record<string, (page: Page) => Promise<void>>>} Scenarios By file and name. */

export const ROW = 19;

/**
 * Moves the pointer to a share of an element's width, and a row.
 * @param {Page} page @param {string} selector @param {number} across @param {number} row
 */
export async function move(page, selector, across, row) {
  const area = await page.locator(selector).boundingBox();
  assert(area);
  await page.mouse.move(area.x + area.width * across, area.y + ROW * (row + 0.5));
}

/** The tooltip of a box. @param {Page} page @param {number} across @param {number} row */
export async function hover(page, across, row) {
  await move(page, "#graph", across, row);
  return page.innerText("#tooltip");
}

/** The colour on the canvas. @param {Page} page @param {number} across @param {number} row */
export function pixel(page, across, row) {
  return page.locator("#graph").evaluate(
    (canvas, [share, y]) => {
      const context = /** @type {HTMLCanvasElement} */ (canvas).getContext("2d");
      return [...(context?.getImageData(canvas.clientWidth * share, y, 1, 1).data ?? [])];
    },
    [across, row * ROW + 3],
  );
}

/** Clicks on a box. @param {Page} page @param {number} across @param {number} row */
export async function zoom(page, across, row) {
  await move(page, "#graph", across, row);
  await page.mouse.down();
  await page.mouse.up();
}

/** Drags over the timeline, through these shares of its width. @param {Page} page @param {...number} stops */
export async function drag(page, ...stops) {
  await move(page, "#timeline", stops[0], 1);
  await page.mouse.down();
  for (const across of stops.slice(1)) await move(page, "#timeline", across, 1);
  await page.mouse.up();
}

/** Types in the search field, and returns what that then tells. @param {Page} page @param {string} text */
export async function search(page, text) {
  await page.fill("#search", text);
  return matched(page);
}

/** @param {Page} page */
export async function matched(page) {
  return page.locator("#matched[aria-busy=false]").textContent();
}

/** @param {Page} page @param {string} name */
export async function chooseThread(page, name) {
  await page.click("#threads summary");
  await page.locator("#thread-list label", { hasText: name }).getByText("only").click();
  await page.keyboard.press("Escape");
}

/** Each element's text, in one line. @param {Page} page @param {string} selector */
export async function lines(page, selector) {
  const texts = await page.locator(selector).allInnerTexts();
  return texts.map((text) => text.trim().replaceAll(/\s+/g, " "));
}

/** Waits until the events of scrolling and resizing have come. @param {Page} page */
export function nextFrame(page) {
  return page.evaluate(
    () => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))),
  );
}

/** The page's URL. `page.url()` can be a step behind. @param {Page} page */
export async function address(page) {
  return new URL(await page.evaluate(() => location.href));
}
