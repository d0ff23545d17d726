// The URL, Back, Escape and Reset.

import assert from "node:assert/strict";
import { address, chooseThread, drag, hover, nextFrame, search, zoom } from "./gestures.js";

/** @typedef {import("./gestures.js").Page} Page */

/** All that tells one view from another. @param {Page} page */
async function sight(page) {
  await nextFrame(page);
  return page.evaluate(() => [
    ...["h1", "#status", "#matched", "summary", "#hottest"].map(
      (selector) => document.querySelector(selector)?.textContent,
    ),
    ...[...document.querySelectorAll("#controls > button")].map((it) => it.ariaPressed),
    /** @type {HTMLInputElement} */ (document.getElementById("search")).value,
    document.getElementById("scroller")?.scrollTop,
  ]);
}

/** Takes a step of each kind. Returns what was seen before each, and after the last. @param {Page} page */
async function wander(page) {
  const sights = [await sight(page)];
  for (const step of [
    () => zoom(page, 0.3, 1),
    () => chooseThread(page, "shop (10)"),
    () => zoom(page, 0.3, 2),
    () => drag(page, 0.1, 0.3, 0.6),
    () => page.locator("#search").pressSequentially("ha"),
    () => page.click("#invert"),
    () => page.getByTitle("Rank by total").click(),
    () => page.getByLabel("Callers and callees of hash").click(),
    () => zoom(page, 0.5, 1),
  ]) {
    await step();
    sights.push(await sight(page));
    assert.notDeepEqual(sights.at(-1), sights.at(-2));
  }
  return sights;
}

/** @param {Page} page @param {number} top */
async function scroll(page, top) {
  await page.locator("#scroller").evaluate((scroller, y) => scroller.scrollTo(0, y), top);
  await nextFrame(page);
}

/** @type {import("./gestures.js").Scenarios} */
export const navigation = {
  "shop.html": {
    async "Back, Forward, reloading and a link keep the whole view"(page) {
      const [sights, link] = [await wander(page), (await address(page)).href];
      await page.reload();
      for (const expected of sights.slice(1).toReversed()) {
        assert.deepEqual(await sight(page), expected);
        await page.goBack();
      }
      assert.deepEqual(await sight(page), sights[0]);
      await page.goForward();
      assert.deepEqual(await sight(page), sights[1]);

      await page.goto("about:blank");
      await page.goto(link);
      assert.deepEqual(await sight(page), sights.at(-1));
      for (let presses = 0; presses < 6; presses++) await page.keyboard.press("Escape");
      assert.equal(await page.innerText("#status"), "Showing 10.0 s");
    },

    async "Escape undoes each step in turn"(page) {
      for (const expected of (await wander(page)).toReversed()) {
        assert.deepEqual(await sight(page), expected);
        await page.keyboard.press("Escape");
      }
      assert.equal((await address(page)).hash, "");
    },

    async "a link that makes no sense shows the first view"(page) {
      const first = await sight(page);
      await page.goto(`${page.url()}#from=x&to=-1&zoom=..%.z&stream=none&scroll=1e999&sort`);
      assert.deepEqual(await sight(page), first);
      await page.goto(page.url().replace(/#.*/, "#function=absent"));
      assert.equal(
        await page.innerText("#empty"),
        "No samples of this function in this selection.",
      );
    },

    async "dragging the timeline keeps the zoom"(page) {
      await zoom(page, 0.65, 3);
      // At first the range has no sample of `render`.
      await drag(page, 0.1, 0.2, 0.3, 0.6);
      assert.match(await page.innerText("#status"), /zoomed to 2\d\.\d%: render$/);
      await drag(page, 0.1, 0.2);
      assert.match(await page.innerText("#status"), /zoomed to 0\.0%: render$/);
      assert.equal(await page.innerText("#empty"), "No samples of this box in this selection.");
    },
  },

  "tall.html": {
    async "Reset returns to the first view, and Escape from there"(page) {
      const first = await sight(page);
      await page.click("#invert");
      await search(page, "step");
      await scroll(page, 380);
      const last = await sight(page);
      await page.click("#reset");
      assert.deepEqual(await sight(page), first);
      await page.keyboard.press("Escape");
      assert.deepEqual(await sight(page), last);
      await page.reload();
      assert.deepEqual(await sight(page), last);
    },

    async "the tooltip follows scrolling"(page) {
      assert.match(await hover(page, 0.5, 5), /^step_5\n/);
      await scroll(page, 190);
      assert.match(await page.innerText("#tooltip"), /^step_15\n/);
      await page.keyboard.press("ArrowDown");
      assert.match(await page.innerText("#tooltip"), /^step_16\n/);
      await scroll(page, 950);
      assert(await page.locator("#tooltip").isHidden());
    },
  },

  "streams.html": {
    async "a link holds the stream"(page) {
      await page.keyboard.press("s");
      await page.reload();
      assert.equal(await page.innerText("h1"), "shop · off-CPU time");
      assert(await page.getByRole("radio").nth(1).isChecked());
    },
  },
};
