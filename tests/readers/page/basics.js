// The graph, its timeline, streams and comparisons.

import assert from "node:assert/strict";
import {
  chooseThread,
  drag,
  hover,
  lines,
  matched,
  move,
  pixel,
  ROW,
  search,
  zoom,
} from "./gestures.js";

/** @type {import("./gestures.js").Scenarios} */
export const basics = {
  "shop.html": {
    async "boxes explain themselves, zoom and invert"(page) {
      assert.match(
        await page.innerText("#captions"),
        /95\.0% complete stacks, 50 lost[^]*5\.0% truncated/,
      );
      assert.match(
        await hover(page, 0.3, 2),
        /^parse\ntotal 50\.0% \(5\.00 s\) · self 10\.0%.*\n.*shop\.c:20/,
      );
      assert.match(await hover(page, 0.3, 3), /^hash\n.*\ninlined/);
      assert.match(await hover(page, 0.9, 3), /^sys_write\n.*\nkernel/);
      const [[userRed, , userBlue], [kernelRed, , kernelBlue]] = [
        await pixel(page, 0.3, 2),
        await pixel(page, 0.9, 3),
      ];
      assert(userRed > userBlue && kernelBlue > kernelRed);

      await zoom(page, 0.3, 2);
      assert.match(await page.innerText("#status"), /zoomed to 50\.0%: parse/);
      assert.match(await hover(page, 0.99, 2), /^parse/);
      await page.keyboard.press("Escape");
      assert.match(await hover(page, 0.99, 2), /^reply/);

      await page.click("#invert");
      assert.match(await hover(page, 0.1, 1), /^hash\ntotal 40\.0%/);
      assert.match(await hover(page, 0.1, 2), /^parse\ntotal 40\.0%/);
    },

    async "a time range and threads can be selected"(page) {
      await drag(page, 0.52, 0.68);
      assert.match(await page.innerText("#status"), /from 5\.\d+ s to 6\.\d+ s/);
      assert.match(await hover(page, 0.1, 2), /^render\ntotal 100\.0%/);

      await page.click("#reset");
      await chooseThread(page, "io (11)");
      assert.equal(await page.innerText("#threads summary"), "1 of 2 threads");
      assert.equal(await page.innerText("#status"), "Showing 3.00 s");
    },

    async "the keyboard is enough"(page) {
      for (const key of ["ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight", "Enter"])
        await page.keyboard.press(key);
      assert.match(await page.innerText("#status"), /zoomed to 20\.0%: render/);
      await page.keyboard.press("Escape");
      await page.focus("#timeline");
      await page.keyboard.press("Shift+ArrowRight");
      assert.match(await page.innerText("#status"), /from 0 s to 0\.\d+ s$/);

      const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
      const light = await background();
      await page.keyboard.press("t");
      assert.notEqual(await background(), light);
    },
  },

  "diff.html": {
    async "a comparison is red and blue"(page) {
      assert.match(await hover(page, 0.1, 2), /^grows\n[^]*20\.0% before, 50\.0% after, .*: grew/);
      const [[red, , blue], [lessRed, , moreBlue]] = [
        await pixel(page, 0.1, 2),
        await pixel(page, 0.6, 2),
      ];
      assert(red > blue + 50 && moreBlue > lessRed + 50);
      assert.match(await hover(page, 0.9, 2), /^steady\n[^]*within noise/);
      await page.click("#side");
      assert.match(
        await hover(page, 0.99, 2),
        /^vanishes\n[^]*5\.0% before, 0\.0% after, .*: shrank/,
      );
    },
  },

  "runs.html": {
    async "a comparison of runs marks the noise of the table"(page) {
      assert.match(await page.innerText("#captions"), /^Total CPU time per run: 30\.0 s → 43\.0 s/);
      const check = /^check\n[^]*10\.0 s before, 13\.0 s after, noise ±14\.1 s: within noise/;
      const parse = /^parse\n[^]*10\.0 s before, 20\.0 s after, noise ±789 ms: grew/;
      assert.match(await hover(page, 0.1, 2), check);
      assert.match(await hover(page, 0.5, 2), parse);
      await page.click("#invert");
      // The top row has the rows of the table, which are fewer than the boxes.
      assert.match(await hover(page, 0.1, 1), /^parse\n[^]*20\.0 s after, noise ±757 ms: grew/);
      assert.match(await hover(page, 0.6, 1), /^check\n[^]*13\.0 s after, .*: within noise/);
    },
  },

  "streams.html": {
    async "streams are switched with the selection kept"(page) {
      assert.deepEqual(await page.locator("#streams label").allInnerTexts(), [
        "cpu 5.00 s of CPU time",
        "off-cpu 8.00 s of off-CPU time",
        "<img src=x> 3.00 kB",
      ]);
      assert.match(await hover(page, 0.1, 2), /^parse\ntotal 60\.0% \(3\.00 s\)/);
      await page.mouse.down();
      await page.mouse.up();
      assert.equal(await search(page, "lock"), "0.0% of zoom, 0.0% of all");

      await page.getByText("off-cpu", { exact: true }).click();
      assert.equal(await page.innerText("h1"), "shop · off-CPU time");
      assert.equal(await page.innerText("#status"), "Showing 8.00 s · zoomed to 25.0%: parse");
      assert.equal(await matched(page), "100.0% of zoom, 25.0% of all");
      assert.deepEqual((await lines(page, ".function .name")).slice(0, 2), ["read", "lock"]);

      await page.click("#reset");
      await chooseThread(page, "io (11)");
      assert.equal(await page.innerText("#status"), "Showing 6.00 s");
      await page.getByRole("radio", { checked: true }).press("ArrowLeft");
      assert.equal(await page.innerText("#status"), "Showing 1.00 s");

      await page.keyboard.press("0");
      await page.focus("#timeline");
      await page.keyboard.press("Shift+ArrowRight");
      await page.keyboard.press("s");
      assert.match(await page.innerText("#status"), /^Showing 2\.00 s from 0 s to 0\.\d+ s$/);
      await page.keyboard.press("s");
      assert.equal(await page.innerText("h1"), "shop · <img src=x>");
      assert.equal(await page.locator("img").count(), 0);

      await page.setViewportSize({ width: 390, height: 740 });
      await page.click("#threads summary");
      for (const part of await page.locator("#streams label, #controls > *, #thread-list").all()) {
        const area = (await part.boundingBox()) ?? { x: 0, width: 0 };
        assert(area.x >= 0 && area.x + area.width <= 390, await part.innerText());
      }
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
    },
  },

  "one-stream.html": {
    async "one stream needs no switch"(page) {
      assert.equal(await page.innerText("h1"), "shop · off-CPU time");
      assert(await page.locator("#streams").isHidden());
      await page.keyboard.press("s");
      assert.equal(await page.innerText("#status"), "Showing 8.00 s");
    },
  },

  "streams-diff.html": {
    async "a comparison has the streams of both sides"(page) {
      assert.deepEqual(await page.locator("#streams label").allInnerTexts(), [
        "cpu 5.00 s → 5.00 s of CPU time",
        "off-cpu 4.00 s → 8.00 s of off-CPU time",
      ]);
      await page.keyboard.press("s");
      assert.match(await hover(page, 0.9, 2), /^read\n[^]*2\.00 s before, 6\.00 s after/);
    },
  },

  "hostile.html": {
    async "names stay text"(page) {
      assert.match(await hover(page, 0.5, 1), /^<\/script><script>alert\(1\)<\/script><!--/);
      await page.click("#hottest .open");
      await page.reload();
      assert.match(await page.innerText("#details"), /^<\/script><script>alert/);
      await page.click("#threads summary");
      assert.equal(await page.locator("script").count(), 2);
      assert.equal(await page.locator("img").count(), 0);
      assert.match((await page.textContent("#thread-list")) ?? "", /<img src=x>/);
    },
  },

  "hostile.svg": {
    async "names stay text"(page) {
      assert.equal(await page.locator("parsererror, script, img").count(), 0);
      assert.match(
        (await page.locator("g text").first().textContent()) ?? "",
        /^<\/script><script>alert/,
      );
    },
  },

  "empty.html": {
    async "an empty profile says so"(page) {
      assert.equal(await page.innerText("#empty"), "This profile is empty.");
    },
  },

  "deep.html": {
    async "the bottom of a very deep stack can be reached"(page) {
      await page
        .locator("#scroller")
        .evaluate((scroller) => scroller.scrollTo(0, scroller.scrollHeight));
      await move(
        page,
        "#scroller",
        0.5,
        ((await page.locator("#scroller").boundingBox())?.height ?? 0) / ROW - 1,
      );
      assert.match(await page.innerText("#tooltip"), /^bottom/);
      await page.click("#invert");
      assert.match(await hover(page, 0.5, 1), /^bottom/);
    },
  },
};
