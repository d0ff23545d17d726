// Opens a file in headless Chromium.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

/**
 * Runs `visit` on the page. Any error in it, dialog or use of the network is a failure.
 * @param {string} file @param {(page: Page) => Promise<void>} visit
 */
export async function open(file, visit) {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const executablePath = folders.map((folder) => join(folder, "chromium")).find(existsSync);
  assert(executablePath, "chromium is not on PATH");
  const browser = await chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--disable-quic"],
  });
  try {
    const page = await browser.newPage({ viewport: { width: 1400, height: 800 }, offline: true });
    /** @type {string[]} */
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
    page.on("dialog", (dialog) => {
      faults.push(`dialog: ${dialog.message()}`);
      void dialog.dismiss();
    });
    page.on("request", (request) => {
      if (request.url().startsWith("http")) faults.push(`request: ${request.url()}`);
    });
    await page.goto(pathToFileURL(file).href, { timeout: 120_000 });
    assert.deepEqual(faults, []);
    await visit(page);
    assert.deepEqual(faults, []);
  } finally {
    await browser.close();
  }
}
