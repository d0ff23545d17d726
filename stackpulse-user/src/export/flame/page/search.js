// Which functions a text stands for: a name as it is printed, else a library, a part of a name
// or a regex.

import { BadPattern, matchRegex } from "./regex.js";

/** @typedef {import("./stream.js").Data} Data */

/**
 * @typedef {object} Found
 * @property {Uint8Array} marks By function.
 * @property {"name" | "library" | "text" | "regex"} as How the text was taken.
 */

/** How long a search runs before it lets the page draw and take input. */
const TURN_MS = 20;
/** Such as `[sleeping]`. As a regex it would match nearly every name. */
const MARKER = /^\[[a-z][a-z]+(-[a-z]+)?\]$/;

/**
 * @param {Data} data @param {(name: string, library: string) => boolean} test
 * @returns {Generator<void, Uint8Array>}
 */
function* markNames({ names, shortNames, libraries }, test) {
  const marks = new Uint8Array(names.length);
  for (const [fn, name] of names.entries()) {
    const [short, library] = [shortNames[fn], libraries[fn]];
    marks[fn] = Number(test(name, library) || (short !== null && test(short, library)));
    if (fn % 256 === 0) yield;
  }
  return marks;
}

/**
 * @param {string} text @param {Data} data
 * @param {Data[]} all Every stream: a text means the same in each, also if one lacks that name.
 * @returns {Generator<void, Found>}
 */
function* find(text, data, all) {
  // Case matters only once a capital is typed.
  const ignoresCase = !/(?<!\\)\p{Lu}/u.test(text);
  const [trimmed, part] = [text.trim(), text.replace(/(?<=.)…$/, "")];
  /** @type {[Found["as"], (name: string, library: string) => boolean][]} */
  const readings = [
    ["name", (name) => name === text || name === trimmed],
    ["library", (_, library) => library === text],
    ["text", (name) => name.includes(part) || (ignoresCase && name.toLowerCase().includes(part))],
  ];
  for (const [as, test] of readings) {
    const marks = yield* markNames(data, test);
    if (marks.includes(1) || (as === "library" && MARKER.test(text))) return { marks, as };
    for (const other of all)
      if (other !== data && (yield* markNames(other, test)).includes(1)) return { marks, as };
  }
  const pattern = text.replace(/^\(\?i\)/, "");
  const flags = ignoresCase || pattern !== text ? "i" : "";
  return { marks: yield* matchRegex(pattern, flags, data.names), as: "regex" };
}

/**
 * Searches in turns, of which the first is taken at once. Returns a function that cancels the rest.
 * @param {string} text @param {Data} data @param {Data[]} all
 * @param {(result: Found | BadPattern) => void} onResult
 */
export function startSearch(text, data, all, onResult) {
  const search = find(text, data, all);
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let timer;
  function takeTurn() {
    const deadline = performance.now() + TURN_MS;
    try {
      let step = search.next();
      while (!step.done && performance.now() < deadline) step = search.next();
      if (step.done) onResult(step.value);
      else timer = setTimeout(takeTurn);
    } catch (error) {
      if (!(error instanceof BadPattern)) throw error;
      onResult(error);
    }
  }
  takeTurn();
  return () => clearTimeout(timer);
}

/** The text that finds this name and no other. @param {Data} data @param {string} name */
export function textFor({ shortNames }, name) {
  if (!shortNames.includes(name)) return name;
  return `^${name.replaceAll(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`;
}
