// Chooses random ranges, threads and views of a real profile, and holds each number against `report`.

import assert from "node:assert/strict";
import { address, drag, ROW } from "./gestures.js";
import { assertShare, assertTime } from "./report.js";

/** @typedef {import("./gestures.js").Page} Page */
/** @typedef {import("../random.js").Random} Random */
/** @typedef {import("./report.js").Json} Json */
/** @typedef {import("./report.js").Report} Report */
/** @typedef {{names: string[], weight: number}} Stack */

const VIEWS = ["top-down", "inverted", "around"];
const COLUMNS = 5;
const isMarker = (/** @type {string} */ name) => /^\[[a-z-]+\]$/.test(name);

/**
 * Takes the views in turn. Returns how many boxes were checked.
 * @param {Page} page @param {Report} report @param {Random} random @param {number} rounds
 */
export async function checkRandomViews(page, report, random, rounds) {
  let boxes = 0;
  for (let round = 0; round < rounds; round++) {
    await drag(page, 0.01 + 0.55 * random.share(), 0.6 + 0.39 * random.share());
    const fragment = new URLSearchParams((await address(page)).hash.slice(1));
    const range = ["--from", fragment.get("from") ?? "0", "--to", fragment.get("to") ?? "1h"];
    const tids = await chooseThreads(page, random, report("--by", "thread", "-n", "0", ...range));
    if (tids.length === 0) {
      assert.equal(await page.innerText("#empty"), "No samples in this selection.");
      await page.click("#reset");
      continue;
    }
    /** @type {Report} */
    const selected = (...options) => report(...range, "--tid", tids.join(), ...options);

    const ranking = selected("-n", "0");
    assertTime(await page.innerText("#status"), ranking.profile.weight, "the selection");
    const byTotal = random.share() < 0.5;
    if (byTotal) await page.getByTitle("Rank by total").click();
    await checkList(page, ranking, byTotal ? "total" : "self");

    const sides = await chooseView(page, VIEWS[round % VIEWS.length], random, selected);
    for (const [direction, paths] of sides)
      for (let column = 0; column < COLUMNS; column++)
        boxes += checkColumn(await readColumn(page, random.share(), direction), paths, ranking);
    await page.click("#reset");
  }
  return boxes;
}

/**
 * Checks the menu's shares, and chooses the heaviest thread and some others. Returns their ids.
 * @param {Page} page @param {Random} random @param {Json} byThread
 */
async function chooseThreads(page, random, { rows, profile }) {
  await page.click("#threads summary");
  const names = await page.locator("#thread-list .name").allTextContents();
  const shares = await page.locator("#thread-list .share").allTextContents();
  const tidOf = (/** @type {import("./report.js").Row} */ row) => row.place.split("/")[1];
  names.forEach((name, at) => {
    const row = rows.find((it) => `${it.name} (${tidOf(it)})` === name);
    assertShare(shares[at], row?.total.weight ?? 0, profile.weight, name);
  });
  const tids = [...new Set(rows.map(tidOf))].filter(
    (_, at) => at === 0 || (at < 8 && random.share() < 0.5),
  );
  await page.getByRole("button", { name: "none", exact: true }).click();
  // A thread that was renamed has several rows.
  for (const [at, name] of names.entries())
    if (tids.some((tid) => name.endsWith(`(${tid})`)))
      await page.locator("#thread-list input").nth(at).dispatchEvent("click");
  await page.keyboard.press("Escape");
  return tids;
}

/** The edge of a range can cut a wait down to nothing. @param {import("./report.js").Row[]} rows */
function countListed(rows) {
  return Math.min(rows.filter((row) => row.total.weight > 0).length, 50);
}

/** The name, library and cells of each row. @param {Page} page @param {string} selector */
function readRows(page, selector) {
  return page.locator(selector).evaluateAll((buttons) =>
    buttons.map((it) => {
      const [name, library = ""] = /** @type {HTMLElement} */ (it).title.split("\n");
      return { name, library, cells: [...it.querySelectorAll(".cell")].map((c) => c.textContent) };
    }),
  );
}

/** @param {Page} page @param {Json} ranking @param {"self" | "total"} column */
async function checkList(page, { rows, profile }, column) {
  const shown = await readRows(page, ".function");
  const ranked = rows.map((row) => row[column].weight).toSorted((a, b) => b - a);
  assert.equal(shown.length, countListed(rows));
  shown.forEach(({ name, library, cells }, at) => {
    const row = rows.find((it) => it.name === name && it.place === library);
    assert(row, `no ${name} in ${library}`);
    assert.equal(row[column].weight, ranked[at], `the rank of ${name}`);
    assertShare(cells[0], row.self.weight, profile.weight, `self of ${name}`);
    assertShare(cells[1], row.total.weight, profile.weight, `total of ${name}`);
  });
}

/** The paths of a tree, each with the weight that ends in it. @param {Json} tree */
function stacksOf({ nodes }) {
  /** @type {Stack[]} */
  const open = [];
  const stacks = nodes.map(({ name, depth, total: { weight } }) => {
    const parent = open[depth - 1];
    if (parent) parent.weight -= weight;
    return (open[depth] = { names: [...(parent?.names ?? []), name], weight });
  });
  return stacks.filter((it) => it.weight > 0);
}

/**
 * Returns, for the rows below the root (1) and those above it (-1), the paths that they must show.
 * @param {Page} page @param {string} view @param {Random} random @param {Report} report
 * @returns {Promise<[number, Stack[]][]>}
 */
async function chooseView(page, view, random, report) {
  const isInverted = view === "inverted";
  if (isInverted) await page.click("#invert");
  const stacks = stacksOf(
    report("--tree", "--min-percent", "0", ...(isInverted ? ["--invert"] : [])),
  );
  if (view !== "around") return [[1, stacks]];
  const rows = (await readRows(page, ".function")).map((row, at) => ({ ...row, at }));
  const { name, at } = random.pick(rows.filter((row) => !isMarker(row.name)));
  await page.locator("#hottest .open").nth(at).click();
  await checkNeighbours(page, report(`--callers=${name}`, "-n", "0"));
  const having = stacks.filter((it) => it.names.includes(name));
  const changed = (/** @type {(names: string[]) => string[]} */ change) =>
    having.map(({ names, weight }) => ({ names: change(names), weight }));
  return [
    [1, changed((names) => names.slice(names.indexOf(name) + 1))],
    [-1, changed((names) => names.slice(0, names.indexOf(name)).toReversed())],
  ];
}

/** @param {Page} page @param {Json} json */
async function checkNeighbours(page, { name, self, total, callers, callees, profile }) {
  const [totalText, selfText] = (await page.innerText("#zoomed div")).split(" · ");
  assertTime(totalText, total.weight, `total of ${name}`);
  assertTime(selfText, self.weight, `self of ${name}`);
  for (const [index, rows] of [callers, callees].entries()) {
    const shown = await readRows(page, `#hottest section:nth-child(${index + 1}) .function`);
    assert.equal(shown.length, countListed(rows));
    shown.forEach((row, at) => {
      const { weight } = rows[at].total;
      assert(
        rows.some((it) => it.name === row.name && it.total.weight === weight),
        `${row.name} next to ${name}`,
      );
      assertShare(row.cells[0], weight, total.weight, `${row.name} next to ${name}`);
      assertShare(row.cells[1], weight, profile.weight, `${row.name} next to ${name}`);
    });
  }
}

/**
 * The name and the numbers of each box in sight, from the root's row on, at one place across.
 * @param {Page} page @param {number} across @param {number} direction
 */
function readColumn(page, across, direction) {
  return page.locator("#graph").evaluate(
    (canvas, [share, step, rowHeight]) => {
      const { left, top, width, height } = canvas.getBoundingClientRect();
      const boxes = [];
      for (let y = rowHeight / 2; y < height; y += rowHeight) {
        const point = { clientX: left + share * width, clientY: top + y };
        canvas.dispatchEvent(new PointerEvent("pointermove", point));
        const tooltip = /** @type {HTMLElement} */ (document.getElementById("tooltip"));
        if (!tooltip.hidden) boxes.push([...tooltip.children].map((it) => it.textContent));
      }
      canvas.dispatchEvent(new PointerEvent("pointerleave"));
      const root = [...(document.getElementById("zoomed")?.children ?? [])].map(
        (it) => it.textContent,
      );
      const at = boxes.findIndex((box) => String(box) === String(root));
      if (at < 0) throw new Error("the root is out of sight");
      return step > 0 ? boxes.slice(at + 1) : boxes.slice(0, at).toReversed();
    },
    [across, direction, ROW],
  );
}

/** Returns how many boxes it has checked. @param {string[][]} boxes @param {Stack[]} paths @param {Json} ranking */
function checkColumn(boxes, paths, { rows, profile }) {
  for (const [depth, [name, numbers]] of boxes.entries()) {
    // The tree's JSON does not tell which library's function a node is.
    if (rows.filter((row) => row.name === name).length > 1) return depth;
    paths = paths.filter((path) => path.names[depth] === name);
    const weight = paths.reduce((total, path) => total + path.weight, 0);
    assertShare(numbers, weight, profile.weight, `${name} at depth ${depth}`);
    assertTime(numbers, weight, `${name} at depth ${depth}`);
  }
  return boxes.length;
}
