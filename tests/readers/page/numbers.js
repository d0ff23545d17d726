// The inverted graph, the list of functions, callers and callees, and the threads' shares.

import assert from "node:assert/strict";
import { drag, hover, lines, zoom } from "./gestures.js";

/** @type {import("./gestures.js").Scenarios} */
export const numbers = {
  "waits.html": {
    async "a wait belongs to the code that waits"(page) {
      assert.match(await hover(page, 0.1, 3), /^\[sleeping\]\n.*\nwaiting$/);
      assert.deepEqual(await lines(page, "#legend span"), ["user", "waiting"]);
      await page.click("#invert");
      assert.match(await hover(page, 0.1, 1), /^lock\n.*self 40\.0%.*\nwaiting: \[sleeping\]\n/);
      assert.match(await hover(page, 0.99, 1), /^read\n.*\nwaiting: \[disk-wait\]\n/);
      assert.match(await hover(page, 0.1, 2), /^main\n/);
      assert.deepEqual(await lines(page, ".function:has(.tag) .name"), ["lock", "park", "read"]);
    },
  },

  "shop.html": {
    async "lines are those of the box's own samples"(page) {
      assert.match(await hover(page, 0.3, 2), /shop\.c:20 \(80\.0%\)\nshop\.c:22 \(20\.0%\)$/);
      await page.click("#invert");
      assert.match(await hover(page, 0.9, 1), /^parse\n.*\nuser · shop · shop\.c:22$/);
      assert.match(await hover(page, 0.1, 2), /^parse\n.*\nuser · shop · shop\.c:20$/);
      await page.click("#invert");
      await drag(page, 0.42, 0.48);
      assert.match(await hover(page, 0.3, 2), /^parse\n.*\nuser · shop · shop\.c:22$/);
    },

    async "the list has libraries and lines, and ranks by either column"(page) {
      assert.deepEqual((await lines(page, ".function")).slice(0, 4), [
        "hash 40.0% 40.0% hash.h:3 · shop",
        "sys_write 25.0% 25.0% [kernel]",
        "render 20.0% 20.0% shop",
        "parse 10.0% 50.0% shop.c:22 · shop",
      ]);
      await page.getByTitle("Rank by total").click();
      assert.deepEqual((await lines(page, ".function .name")).slice(0, 2), ["main", "parse"]);
    },

    async "a thread's share is that of the time range"(page) {
      await page.click("#threads summary");
      const shares = () => lines(page, "#thread-list .row");
      assert.deepEqual(await shares(), ["shop (10) 70.0% only", "io (11) 30.0% only"]);
      await drag(page, 0.1, 0.5);
      await page.click("#threads summary");
      assert.deepEqual(await shares(), ["shop (10) 100.0% only", "io (11) 0.0% only"]);
    },
  },

  "calls.html": {
    async "a function has one box, inlined or not"(page) {
      await page.click("#invert");
      assert.match(
        await hover(page, 0.1, 1),
        /^hash\ntotal 60\.0%.*\nuser · inlined \(33\.3%\) · shop/,
      );
    },

    async "callers and callees are merged over the whole profile"(page) {
      await hover(page, 0.1, 3);
      await page.keyboard.press("c");
      assert.match(await page.innerText("#details"), /^hash\ntotal 80\.0% .* self 60\.0%/);
      assert.match(await hover(page, 0.1, 0), /^main\ntotal 60\.0%/);
      assert.match(await hover(page, 0.1, 1), /^store\ntotal 60\.0%/);
      assert.match(await hover(page, 0.9, 1), /^parse\ntotal 20\.0%/);
      assert.match(await hover(page, 0.5, 2), /^hash\n/);
      assert.match(await hover(page, 0.1, 3), /^hash\ntotal 20\.0%/);
      assert.match(await hover(page, 0.1, 4), /^mix\ntotal 20\.0%/);
      assert.deepEqual(await lines(page, "#hottest section:first-child .function"), [
        "store 75.0% 60.0% shop",
        "parse 25.0% 20.0% shop",
        "hash 25.0% 20.0% shop",
      ]);
      await zoom(page, 0.9, 1);
      assert.match(await hover(page, 0.1, 1), /^parse\n/);
      await page.locator(".function", { hasText: "store" }).click();
      assert.match(await page.innerText("#status"), /callees below: store$/);
      await page.click("#around");
      assert.match(await hover(page, 0.5, 0), /^all\n/);
    },

    async "shares are rounded as in a report"(page) {
      await zoom(page, 0.99, 2);
      await page.fill("#search", "tie");
      await page.keyboard.press("Enter");
      assert.match(await page.innerText("#tooltip"), /^tie\ntotal 6\.2% /);
    },
  },

  "python.html": {
    async "the neighbours of a Python function are those in its source"(page) {
      await page.getByLabel("Callers and callees of orders").click();
      assert.deepEqual(await lines(page, ".function"), [
        "serve (app.py) 100.0% 100.0% shop",
        "key (app.py) 50.0% 50.0% shop",
        "list_sort 30.0% 30.0% shop",
      ]);
    },
  },

  "diff.html": {
    async "the list has the changes of the table"(page) {
      assert.deepEqual(await lines(page, ".function"), [
        "grows 50.0% +30.0 grew shop",
        "shrinks 19.0% -26.0 shrank shop",
        "vanishes 0.0% -5.0 shrank shop",
        "steady 31.0% +1.0 within noise shop",
      ]);
      assert.match((await page.getAttribute(".function", "title")) ?? "", /noise ±5\.3%: grew$/);
    },
  },
};
