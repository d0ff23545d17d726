// The search field.

import assert from "node:assert/strict";
import { hover, lines, matched, pixel, ROW, search, zoom } from "./gestures.js";

/** @type {import("./gestures.js").Scenarios} */
export const searches = {
  "shop.html": {
    async "each matching stack counts once"(page) {
      await page.keyboard.press("/");
      await page.keyboard.type("pars|hash|^sys_");
      assert.equal(await matched(page), "75.0% match");
      const [main, parse] = [await pixel(page, 0.3, 1), await pixel(page, 0.3, 2)];
      assert(main[3] < parse[3], "what does not match is dimmed");
      assert.deepEqual(await lines(page, ".function .name"), ["hash", "sys_write", "parse"]);
      assert.equal(await search(page, "("), "not a regex");
      assert.equal(await search(page, "^(?!main)"), "no look-around or \\1");
      await page.click(".function");
      assert.equal(await matched(page), "40.0% match");
    },

    async "a library is found as the list prints it"(page) {
      assert.equal(await search(page, "[kernel]"), "25.0% match");
    },

    async "Escape in the field ends the search"(page) {
      const lit = await pixel(page, 0.3, 1);
      await search(page, "hash");
      assert.notDeepEqual(await pixel(page, 0.3, 1), lit);
      for (let presses = 0; presses < 2; presses++) {
        await page.keyboard.press("Escape");
        assert.deepEqual([await page.inputValue("#search"), await matched(page)], ["", ""]);
        assert.deepEqual(await pixel(page, 0.3, 1), lit);
      }
    },

    async "the share is also that of the zoom"(page) {
      await zoom(page, 0.3, 2);
      assert.equal(await search(page, "hash|render"), "80.0% of zoom, 60.0% of all");
    },
  },

  "names.html": {
    async "a name is found as it is printed"(page) {
      for (const [text, share] of [
        ["(anonymous namespace)::DAGCombiner::combine", "10.0%"],
        ["DAGCombiner::combine", "10.0%"],
        ["namespace)::DAGComb…", "10.0%"],
        ["operator[]", "20.0%"],
        ["load (two.py)", "30.0%"],
        [" load (two.py) ", "30.0%"],
        ["load (", "35.0%"],
        ["Vec::drop", "15.0%"],
        ["operator|", "7.5%"],
        ["load", "12.5%"],
        ["(?i)^LOAD", "47.5%"],
        ["dagcombiner", "10.0%"],
        ["DagCombiner", "0.0%"],
        ["[sleeping]", "0.0%"],
      ])
        assert.equal(await search(page, text), `${share} match`, text);
    },

    async "thin matches are marked, and each can be jumped to"(page) {
      const accents = () =>
        page.locator("#graph").evaluate((canvas, y) => {
          const context = /** @type {HTMLCanvasElement} */ (canvas).getContext("2d");
          const { data = [] } = context?.getImageData(0, y, canvas.clientWidth, 1) ?? {};
          return [...data].filter((value, at) => at % 4 === 3 && value === 255).length;
        }, 3.5 * ROW);
      await search(page, "nothing");
      assert.equal(await accents(), 0);
      assert.equal(await search(page, "needle"), "<0.1% match");
      assert((await accents()) >= 4, "two marks, each wider than its box");
      for (const [key, weight] of [
        ["Enter", "20.0 ms"],
        ["Enter", "10.0 ms"],
        ["Enter", "20.0 ms"],
        ["Shift+Enter", "10.0 ms"],
      ]) {
        await page.keyboard.press(key);
        assert.match(await page.innerText("#tooltip"), RegExp(`^needle\ntotal <0.1% \\(${weight}`));
        assert(((await page.locator("#cursor").boundingBox())?.width ?? 0) > 90);
      }
      await page.click("#next");
      assert.match(await hover(page, 0.5, 3), /^needle\ntotal <0.1% \(20\.0 ms/);
    },
  },

  "waits.html": {
    async "a state is a name, not a class of letters"(page) {
      assert.equal(await search(page, "[sleeping]"), "70.0% match");
      await page.click("#invert");
      const [lock, work] = [await pixel(page, 0.1, 1), await pixel(page, 0.8, 1)];
      assert(lock[3] > work[3], "the code that sleeps stands for its wait");
    },
  },
};
