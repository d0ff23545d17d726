// `agreement.js PROGRAM ROUNDS SPOOL...` checks, in one browser, that the page of each spool says
// what `report` says: of every name, and in each round of a random range, threads and boxes.

import { execFileSync } from "node:child_process";
import { load, newWindow, withBrowser } from "./browser.js";
import { checkEveryName, checkHardPatterns } from "./page/names.js";
import { checkRandomViews } from "./page/views.js";
import { Random } from "./random.js";

const [program, rounds, ...spools] = process.argv.slice(2);

/** @param {...string} words */
function run(...words) {
  return execFileSync(program, words, { encoding: "utf8", maxBuffer: 1 << 30, stdio: "pipe" });
}

const random = new Random(17);
await withBrowser(async (browser) => {
  for (const spool of spools) {
    run("export", spool, "-o", `${spool}.html`);
    /** @type {import("./page/report.js").Report} */
    const report = (...words) => JSON.parse(run("report", spool, "--json", ...words));
    await load(await newWindow(browser), `${spool}.html`, async (page) => {
      await page.setViewportSize({ width: 900, height: 640 });
      const boxes = await checkRandomViews(page, report, random, Number(rounds));
      const longest = await checkHardPatterns(browser, page, report);
      const names = await checkEveryName(page, report);
      console.log(JSON.stringify({ spool, names, boxes, longest }));
      await page.close();
    });
  }
});
