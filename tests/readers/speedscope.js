// Loads a profile in speedscope, and prints the table of its Sandwich view as JSON.

import { join } from "node:path";
import { open } from "./browser.js";

await open(
  join(import.meta.dirname, "node_modules/speedscope/dist/release/index.html"),
  async (page) => {
    await page.setInputFiles("input[type=file]", process.argv[2]);
    await page.getByText("Sandwich").click();
    await page.locator("tr:has(td):visible").first().waitFor();
    const rows = await page.locator("tr:has(td):visible").all();
    console.log(
      JSON.stringify(await Promise.all(rows.map((row) => row.locator("td").allTextContents()))),
    );
  },
);
