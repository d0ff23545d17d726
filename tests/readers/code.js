// Uses the pane of lines and instructions: `code.js PROGRAM FOLDER`. `tests/tools/annotate.rs` exports
// the pages of `workloads/hot-loop.c`, whose comments have markup.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { load, newWindow, withBrowser } from "./browser.js";

/** @typedef {import("./browser.js").Page} Page */

const [program, folder] = process.argv.slice(2);

/** @param {Page} page @param {string} name */
async function choose(page, name) {
  await page.evaluate((own) => (location.hash = `function=${own}`), name);
  await page.locator("#zoomed b", { hasText: name }).waitFor();
}

/** The cells of each row that has samples. @param {Page} page */
function sampledRows(page) {
  return page
    .locator("#code .sampled")
    .evaluateAll((rows) => rows.map((row) => [...row.children].map((it) => it.textContent)));
}

/** The instructions of `churn` that have samples, as `annotate` gives them. */
function annotated() {
  const told = execFileSync(program, ["annotate", "churn", "--json"], { cwd: folder });
  const [{ instructions, total }] = JSON.parse(String(told)).listings;
  return /** @type {{address: string, self: {weight: number}, total: {weight: number}}[]} */ (
    instructions
  )
    .filter((it) => it.total.weight > 0)
    .map((it) => ({ address: it.address.slice(2), own: (100 * it.self.weight) / total.weight }));
}

/** @type {Record<string, (page: Page) => Promise<void>>} */
const scenarios = {
  async plain(page) {
    await choose(page, "mix");
    assert(await page.isHidden("#code"));
    await page.keyboard.press("a");
    assert.deepEqual((await sampledRows(page))[0].slice(1), ["100.0%", "9", ""]);
    assert.match(await page.innerText("#code"), /--with-source/);
    await page.getByRole("button", { name: "Instructions" }).click();
    assert.match(await page.innerText("#code"), /--with-code/);
  },
  async source(page) {
    await choose(page, "mix");
    const [[, , line, text]] = await sampledRows(page);
    assert.equal(line, "9");
    assert(text.endsWith("// <img src=x onerror=alert(1)></script> &amp;"), text);
    await choose(page, "churn");
    assert.match(await page.innerText("#code"), /value = mix\(value\); \/\/ <b>bold<\/b>/);
    assert.equal(await page.locator("#code img, #code b").count(), 0);
    await page.click("#show-code");
    assert(await page.isHidden("#code"));
  },
  async both(page) {
    await choose(page, "churn");
    await page.getByRole("button", { name: "Instructions" }).click();
    await page.reload();
    const [rows, expected] = [await sampledRows(page), annotated()];
    assert.deepEqual(
      rows.map((cells) => cells[2]),
      expected.map((it) => it.address),
    );
    rows.forEach(([own], at) => assert(Math.abs(parseFloat(own || "0") - expected[at].own) < 0.06));
    assert.match(await page.innerText("#code"), /↳ mix at hot-loop.c:9 .*<img src=x/);
    assert.equal(await page.locator("#code img, #code b").count(), 0);
    if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT });
  },
};

await withBrowser(async (browser) => {
  const page = await newWindow(browser);
  for (const [name, scenario] of Object.entries(scenarios))
    await load(page, join(folder, `${name}.html`), scenario);
});
