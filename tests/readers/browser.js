// Opens a file in headless Chromium.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {import("playwright-core").Browser} Browser */

export const VIEWPORT = { width: 1400, height: 800 };

/** @param {(browser: Browser) => Promise<void>} use */
export async function withBrowser(use) {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const executablePath = folders.map((folder) => join(folder, "chromium")).find(existsSync);
  assert(executablePath, "chromium is not on PATH");
  const browser = await chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--disable-quic"],
  });
  try {
    await use(browser);
  } finally {
    await browser.close();
  }
}

/** A window without a network. @param {Browser} browser */
export function newWindow(browser) {
  return browser.newPage({ viewport: VIEWPORT, offline: true, hasTouch: true });
}

/**
 * Loads a file, and runs `visit` on it. Any error in it, dialog or use of the network is a failure.
 * @param {Page} page @param {string} file @param {(page: Page) => Promise<void>} visit
 */
export async function load(page, file, visit) {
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
  try {
    await page.goto(pathToFileURL(file).href, { timeout: 120_000 });
    assert.deepEqual(faults, []);
    await visit(page);
  } finally {
    page.removeAllListeners();
    // If there is a fault, it explains a failed visit better than that does itself.
    assert.deepEqual(faults, []);
  }
}

/** As `load`, in a browser of its own. @param {string} file @param {(page: Page) => Promise<void>} visit */
export function open(file, visit) {
  return withBrowser(async (browser) => load(await newWindow(browser), file, visit));
}
