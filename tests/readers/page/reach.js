// Small screens, touch, the keyboard's focus, and contrast.

import assert from "node:assert/strict";
import { ROW, search, zoom } from "./gestures.js";

/** @typedef {import("./gestures.js").Page} Page */

/**
 * The ratio of https://www.w3.org/TR/WCAG22/#dfn-contrast-ratio, for two opaque CSS colours.
 * @param {string[]} colours
 */
function contrast(colours) {
  const luminances = colours.map((colour) => {
    const channels = (colour.match(/\d+/g) ?? []).map((it) => Number(it) / 255);
    const [red, green, blue] = channels.map((it) =>
      it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4,
    );
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  });
  return Math.max(...luminances) / Math.min(...luminances);
}

/** @param {Page} page @param {string} selector @param {string} property */
function styleOf(page, selector, property) {
  const element = page.locator(selector).first();
  return element.evaluate((it, name) => getComputedStyle(it).getPropertyValue(name), property);
}

/** @type {import("./gestures.js").Scenarios} */
export const reach = {
  "shop.html": {
    async "at every width the list and the menu are on the screen"(page) {
      await zoom(page, 0.3, 2);
      await search(page, "hash");
      await page.click("#threads summary");
      for (const width of [1400, 1000, 710, 560, 390, 320]) {
        await page.setViewportSize({ width, height: 740 });
        for (const part of ["#thread-list", ".function .place", "#search", "#next", "#details"]) {
          const area = await page.locator(part).first().boundingBox();
          const isWithin = area && area.x >= 0 && area.x + area.width <= width;
          assert(isWithin && area.width > 15, `${part} at ${width}`);
        }
        assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
      }
    },

    async "a tap tells the library and the line"(page) {
      await page.setViewportSize({ width: 390, height: 740 });
      await page.tap("#graph", { position: { x: 100, y: 2.5 * ROW } });
      assert.match(await page.innerText("#details"), /^parse\n[^]*shop · shop\.c:20/);
      const area = await page.locator("#details").boundingBox();
      assert(area && area.y + area.height <= 740);
    },

    async "the graph shows that it has the focus"(page) {
      await page.focus("#timeline");
      assert.equal(await styleOf(page, "#scroller", "outline-style"), "none");
      await page.keyboard.press("Tab");
      assert.equal(await styleOf(page, "#scroller", "outline-style"), "solid");
      assert(await page.locator("#cursor").isVisible());
    },

    async "arrows stay in the open menu, and in the list"(page) {
      await page.focus("#threads summary");
      for (const key of ["Enter", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowLeft", "Space"])
        await page.keyboard.press(key);
      assert.equal(await page.innerText("#status"), "Showing 7.00 s");
      assert.match(await page.innerText("#thread-list label:has(:focus)"), /^io/);
      await page.keyboard.press("Escape");
      assert(await page.locator("#thread-list").isHidden());
      assert.equal(await page.innerText("summary:focus"), "1 of 2 threads");

      await page.focus(".function");
      for (const key of ["ArrowDown", "Enter"]) await page.keyboard.press(key);
      assert.equal(await page.inputValue("#search"), "render");
    },

    async "text has a contrast of 4.5:1, light and dark"(page) {
      await search(page, "hash");
      for (let themes = 0; themes < 2; themes++) {
        for (const [text, ground] of [
          ["#matched", "#finder"],
          [".caveat", "body"],
          ["#captions", "body"],
          [".function .place", "#finder"],
        ]) {
          const colours = [
            await styleOf(page, text, "color"),
            await styleOf(page, ground, "background-color"),
          ];
          assert(contrast(colours) >= 4.5, `${text}: ${colours.join(" on ")}`);
        }
        await page.click("#theme");
      }
    },
  },
};
