// Times a flame graph's gestures, from the event to the end of drawing. Prints the medians as JSON.

import { open } from "./browser.js";

await open(process.argv[2], async (page) => {
  const timings = await page.evaluate(async () => {
    const load = performance.now();
    const find = (/** @type {string} */ id) =>
      /** @type {HTMLElement} */ (document.getElementById(id));
    const canvas = /** @type {HTMLCanvasElement} */ (find("graph"));
    const search = /** @type {HTMLInputElement} */ (find("search"));
    const { left, top, width } = canvas.getBoundingClientRect();
    const mouse = (
      /** @type {string} */ type,
      /** @type {number} */ across,
      /** @type {number} */ row,
    ) =>
      canvas.dispatchEvent(
        new PointerEvent(type, { clientX: left + width * across, clientY: top + 19 * row + 9 }),
      );

    /** @type {Record<string, (round: number) => unknown>} */
    const gestures = {
      hover: (round) => mouse("pointermove", round / 12, 2 + round),
      zoom: (round) => mouse("click", 0.1, round % 2 ? 0 : 14),
      search: (round) => {
        search.value = `function_${round}`;
        search.dispatchEvent(new Event("input"));
      },
      invert: () => find("invert").click(),
      "select time": () =>
        find("timeline").dispatchEvent(
          new KeyboardEvent("keydown", { key: "ArrowRight", shiftKey: true }),
        ),
    };
    const medians = [["load", load]];
    for (const [name, gesture] of Object.entries(gestures)) {
      const times = [];
      for (let round = 0; round < 10; round++) {
        await new Promise(requestAnimationFrame);
        const start = performance.now();
        gesture(round);
        while (find("matched").ariaBusy === "true") await new Promise((done) => setTimeout(done));
        // Reading a pixel waits for the drawing.
        canvas.getContext("2d")?.getImageData(0, 0, 1, 1);
        times.push(performance.now() - start);
      }
      medians.push([name, times.toSorted((a, b) => a - b)[5]]);
    }
    return medians;
  });
  console.log(JSON.stringify(timings));
});
