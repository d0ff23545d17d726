// Uses a flame graph as a person would: `flamegraph.js SCENARIO FILE`. The profiles are those of
// `tests/views/flamegraph.rs`.

import assert from "node:assert/strict";
import { open } from "./browser.js";

/** @typedef {import("./browser.js").Page} Page */

const ROW = 19;

/**
 * Moves the pointer to a share of an element's width, and a row.
 * @param {Page} page @param {string} selector @param {number} across @param {number} row
 */
async function move(page, selector, across, row) {
  const area = await page.locator(selector).boundingBox();
  assert(area);
  await page.mouse.move(area.x + area.width * across, area.y + ROW * (row + 0.5));
}

/** The tooltip of a box. @param {Page} page @param {number} across @param {number} row */
async function hover(page, across, row) {
  await move(page, "#graph", across, row);
  return page.innerText("#tooltip");
}

/** The colour on the canvas. @param {Page} page @param {number} across @param {number} row */
function pixel(page, across, row) {
  return page.locator("#graph").evaluate(
    (canvas, [share, y]) => {
      const context = /** @type {HTMLCanvasElement} */ (canvas).getContext("2d");
      return [...(context?.getImageData(canvas.clientWidth * share, y, 1, 1).data ?? [])];
    },
    [across, row * ROW + 3],
  );
}

/** @type {Record<string, (page: Page) => Promise<void>>} */
const scenarios = {
  async zoom(page) {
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

    await move(page, "#graph", 0.3, 2);
    await page.mouse.down();
    await page.mouse.up();
    assert.match(await page.innerText("#status"), /zoomed to 50\.0%: parse/);
    assert.match(await hover(page, 0.99, 2), /^parse/);
    await page.keyboard.press("Escape");
    assert.match(await hover(page, 0.99, 2), /^reply/);

    await page.click("#invert");
    assert.match(await hover(page, 0.1, 1), /^hash\ntotal 40\.0%/);
    assert.match(await hover(page, 0.1, 2), /^parse\ntotal 40\.0%/);
  },

  async search(page) {
    await page.keyboard.press("/");
    await page.keyboard.type("pars|hash|^sys_");
    assert.equal(await page.innerText("#matched"), "75.0% match");
    assert(
      (await pixel(page, 0.3, 1))[3] < (await pixel(page, 0.3, 2))[3],
      "what does not match is dimmed",
    );
    await page.fill("#search", "(");
    assert.equal(await page.innerText("#matched"), "not a regex");
    await page.click("#hottest button");
    assert.equal(await page.innerText("#matched"), "40.0% match");
  },

  async select(page) {
    await move(page, "#timeline", 0.52, 1);
    await page.mouse.down();
    await move(page, "#timeline", 0.68, 1);
    await page.mouse.up();
    assert.match(await page.innerText("#status"), /from 5\.\d+ s to 6\.\d+ s/);
    assert.match(await hover(page, 0.1, 2), /^render\ntotal 100\.0%/);

    await page.click("#reset");
    await page.click("#threads summary");
    await page.locator("#thread-list label", { hasText: "io (11)" }).getByText("only").click();
    assert.equal(await page.innerText("#threads summary"), "1 of 2 threads");
    assert.equal(await page.innerText("#status"), "Showing 3.00 s");
  },

  async keyboard(page) {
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

  async diff(page) {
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

  async runs(page) {
    assert.match(await page.innerText("#captions"), /^Total CPU time per run: 30\.0 s → 43\.0 s/);
    const check = /^check\n[^]*10\.0 s before, 13\.0 s after, noise ±14\.1 s: within noise/;
    const parse = /^parse\n[^]*10\.0 s before, 20\.0 s after, noise ±789 ms: grew/;
    assert.match(await hover(page, 0.1, 2), check);
    assert.match(await hover(page, 0.5, 2), parse);
    await page.click("#invert");
    assert.match(await hover(page, 0.1, 1), parse);
    assert.match(await hover(page, 0.6, 1), check);
  },

  async streams(page) {
    assert.deepEqual(await page.locator("#streams label").allInnerTexts(), [
      "cpu 5.00 s of CPU time",
      "off-cpu 8.00 s of off-CPU time",
      "<img src=x> 3.00 k bytes",
    ]);
    assert.match(await hover(page, 0.1, 2), /^parse\ntotal 60\.0% \(3\.00 s\)/);
    await page.mouse.down();
    await page.mouse.up();
    await page.fill("#search", "lock");
    assert.equal(await page.innerText("#matched"), "0.0% match");

    await page.getByText("off-cpu", { exact: true }).click();
    assert.equal(await page.innerText("h1"), "shop · off-CPU time");
    assert.equal(await page.innerText("#status"), "Showing 8.00 s · zoomed to 25.0%: parse");
    assert.equal(await page.innerText("#matched"), "25.0% match");
    assert.match(await page.innerText("#hottest"), /^read\s+75\.0%\s+lock\s+25\.0%$/);

    await page.click("#reset");
    await page.click("#threads summary");
    await page.locator("#thread-list label", { hasText: "io (11)" }).getByText("only").click();
    await page.keyboard.press("Escape");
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

  async oneStream(page) {
    assert.equal(await page.innerText("h1"), "shop · off-CPU time");
    assert(await page.locator("#streams").isHidden());
    await page.keyboard.press("s");
    assert.equal(await page.innerText("#status"), "Showing 8.00 s");
  },

  async streamsDiff(page) {
    assert.deepEqual(await page.locator("#streams label").allInnerTexts(), [
      "cpu 5.00 s → 5.00 s of CPU time",
      "off-cpu 4.00 s → 8.00 s of off-CPU time",
    ]);
    await page.keyboard.press("s");
    assert.match(await hover(page, 0.9, 2), /^read\n[^]*2\.00 s before, 6\.00 s after/);
  },

  async hostile(page) {
    assert.match(await hover(page, 0.5, 1), /^<\/script><script>alert\(1\)<\/script><!--/);
    assert.equal(await page.locator("script").count(), 2);
    assert.equal(await page.locator("img").count(), 0);
    assert.match((await page.textContent("#thread-list")) ?? "", /<img src=x>/);
  },

  async hostileSvg(page) {
    assert.equal(await page.locator("parsererror, script, img").count(), 0);
    assert.match(
      (await page.locator("g text").first().textContent()) ?? "",
      /^<\/script><script>alert/,
    );
  },

  async empty(page) {
    assert.equal(await page.innerText("#empty"), "This profile is empty.");
  },

  async deep(page) {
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
};

await open(process.argv[3], scenarios[process.argv[2]]);
