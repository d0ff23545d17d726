// A waker's stack after its waiter's, and the threads' lanes.

import assert from "node:assert/strict";
import { address, hover, lines, move, search } from "./gestures.js";

/** @typedef {import("./gestures.js").Page} Page */

/** The colour in the middle of a lane. @param {Page} page @param {string} thread @param {number} across */
function lanePixel(page, thread, across) {
  const canvas = page.locator("#lanes .row", { hasText: thread }).locator("canvas");
  return canvas.evaluate((it, share) => {
    const context = /** @type {HTMLCanvasElement} */ (it).getContext("2d");
    return String(context?.getImageData(it.clientWidth * share, 8, 1, 1).data);
  }, across);
}

/** @type {import("./gestures.js").Scenarios} */
export const wakers = {
  "wakers.html": {
    async "a wait goes on with its waker's stack, from the innermost frame"(page) {
      await page.click("#lanes .row:has-text('web')");
      const names = [];
      for (let row = 1; row <= 11; row++) names.push((await hover(page, 0.5, row)).split("\n")[0]);
      assert.equal(
        names.join(" "),
        "main lookup pthread_mutex_lock futex_wait [sleeping] [woken by db] " +
          "try_to_wake_up futex_wake pthread_mutex_unlock update main",
      );
      assert.match((await search(page, "update")) ?? "", /100\.0%/);
    },

    async "the waiter keeps its self time"(page) {
      assert.match((await lines(page, "#hottest .function"))[0], /^futex_wait 47\.2%/);
    },

    async "a lane shows a thread's state at each time"(page) {
      const names = await lines(page, "#lanes .row");
      assert.deepEqual(names, ["db (12)", "disk (13)", "pool (14)", "web (11)"]);
      const [sleeping, running, nothing] = await Promise.all(
        [0.4, 0.85, 0.96].map((across) => lanePixel(page, "db", across)),
      );
      assert.equal(await lanePixel(page, "web", 0.85), sleeping);
      assert.equal(new Set([sleeping, running, await lanePixel(page, "disk (", 0.4)]).size, 3);
      assert.equal(nothing, "0,0,0,0");
      await move(page, "#lanes .row:has-text('web')", 0.1, 0);
      assert.match(
        await page.innerText("#lane-detail"),
        /^web \(11\) at 0\.\d+ s: 100\.0% sleeping in pthread_mutex_lock, woken by db$/,
      );
    },

    async "a click on a lane chooses its thread, and another all"(page) {
      for (const count of ["1 of 5 threads", "5 threads"]) {
        await page.click("#lanes .row:has-text('disk')");
        assert.equal(await page.innerText("#thread-count"), count);
      }
    },
  },

  "shop.html": {
    async "without wakers, lanes come on request and stay in the address"(page) {
      assert(await page.isHidden("#lanes"));
      await page.keyboard.press("l");
      assert.deepEqual(await lines(page, "#lanes .row"), ["io (11)", "shop (10)"]);
      assert.equal(await lanePixel(page, "io", 0.5), "0,0,0,0");
      assert.notEqual(await lanePixel(page, "io", 0.9), "0,0,0,0");
      assert.equal((await address(page)).hash, "#lanes=1");
    },
  },
};
