// A live stream, whose timeline picks a moment, or what grew between two.

import assert from "node:assert/strict";
import { drag, hover } from "./gestures.js";

/** @type {import("./gestures.js").Scenarios} */
export const memory = {
  "memory.html": {
    async "a click shows what was held then, and a range what grew"(page) {
      assert.match(await page.innerText("#status"), /^Showing 162 MB$/);
      await drag(page, 0.46);
      assert.match(await page.innerText("#status"), /^Showing 65\d MB held at 5\.\d+ s$/);
      assert.match(await hover(page, 0.5, 2), /^spike\n.*500 MB/);
      await drag(page, 0.6, 0.9);
      assert.match(await page.innerText("#status"), /^Showing 3\.\d+ MB gained from 7\./);
      assert.match(await hover(page, 0.5, 2), /^leak\ntotal 100\.0%/);
    },
  },
};
