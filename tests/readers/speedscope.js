// `speedscope.js FILE [INDEX]` loads a file in speedscope, goes to the profile with that index, and
// prints the table of its Sandwich view as JSON.

import { join } from "node:path";
import { open } from "./browser.js";

await open(
  join(import.meta.dirname, "node_modules/speedscope/dist/release/index.html"),
  async (page) => {
    await page.setInputFiles("input[type=file]", process.argv[2]);
    await page.getByText("Sandwich").click();
    const index = Number(process.argv[3] ?? 0);
    for (let step = 1; step <= index; step++) {
      await page.keyboard.press("n");
      await page
        .getByText(`(${step + 1}/`)
        .first()
        .waitFor();
    }
    await page.locator("tr:has(td):visible").first().waitFor();
    const rows = await page.locator("tr:has(td):visible").all();
    console.log(
      JSON.stringify(await Promise.all(rows.map((row) => row.locator("td").allTextContents()))),
    );
  },
);
