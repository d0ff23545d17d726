// Uses flame graphs as a person would: `flamegraph.js FOLDER` runs every scenario in one browser.
// `tests/views/flamegraph.rs` exports the files, and tells what they hold.

import { join } from "node:path";
import { load, newWindow, VIEWPORT, withBrowser } from "./browser.js";
import { basics } from "./page/basics.js";
import { memory } from "./page/memory.js";
import { navigation } from "./page/navigation.js";
import { numbers } from "./page/numbers.js";
import { reach } from "./page/reach.js";
import { searches } from "./page/searches.js";
import { wakers } from "./page/wakers.js";

const groups = [basics, searches, navigation, memory, numbers, reach, wakers];

await withBrowser(async (browser) => {
  const page = await newWindow(browser);
  for (const [file, scenarios] of groups.flatMap((group) => Object.entries(group))) {
    for (const [name, scenario] of Object.entries(scenarios)) {
      await page.setViewportSize(VIEWPORT);
      await page.mouse.move(0, 0);
      // By way of another file, so that nothing is left of the last scenario.
      await page.goto("about:blank");
      await load(page, join(process.argv[2], file), scenario).catch((error) => {
        console.error(`${file}: ${name}: ${error.stack}\n`);
        process.exitCode = 1;
      });
    }
  }
});
