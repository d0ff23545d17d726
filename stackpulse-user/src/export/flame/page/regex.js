// Regular expressions in time that is linear in the text. The browser's own backtrack, so
// `.*<.*>.*::run` takes them minutes on the names of a C++ program, and they cannot be paused.
//
// A pattern becomes Thompson's automaton, whose sets of states are cached as they are met:
// https://swtch.com/~rsc/regexp/regexp1.html. As in `--focus`, there is no look-around and there
// are no back references.

/**
 * @typedef {object} Instruction
 * @property {number} id
 * @property {Instruction[]} next
 * @property {(code: number) => boolean} [takes] It consumes one character, if that passes.
 * @property {(before: number, after: number) => boolean} [holds] It passes only between these.
 */

/** @typedef {(next: Instruction) => Instruction} Part Emits a part of the pattern, before `next`. */
/** @typedef {{waiting: Instruction[], before: number, moves: State[]}} State */

const MAX_TOKENS = 2000;
const MAX_INSTRUCTIONS = 5000;
/** The cache starts over at this size, in words of memory. */
const MAX_CACHED = 1 << 21;

/** What can be on one side of a position. */
const [EDGE, WORD, OTHER] = [0, 1, 2];
/** The code of the "character" after the last. */
const END = -1;

/** @type {Map<string, Instruction["holds"]>} */
const ASSERTIONS = new Map([
  ["^", (before) => before === EDGE],
  ["$", (_, after) => after === EDGE],
  ["\\b", (before, after) => (before === WORD) !== (after === WORD)],
  ["\\B", (before, after) => (before === WORD) === (after === WORD)],
]);

/** An escape, a class, a group's start, a repetition, or any other character. */
const TOKEN =
  /\\(?:x[\da-fA-F]{2}|u[\da-fA-F]{4}|.)|\[(?:\\.|[^\]\\])*\]|\(\?(?:<?[=!]|<[^>]*>|[^:]*:)|(?:[*+?]|\{\d+(?:,\d*)?\})\??|./gs;
const REPETITION = /^(?:[*+?]|\{(\d+)(,?)(\d*)\})/;
const UNSUPPORTED = /^(?:\(\?(?!:|<[^=!])|\\[1-9k])/;

/** Asks the browser once for each character. @param {RegExp} regex It matches a single one. */
function characterTest(regex) {
  /** @type {boolean[]} */
  const known = [];
  return (/** @type {number} */ code) =>
    code !== END && (known[code] ??= regex.test(String.fromCharCode(code)));
}

const isWord = characterTest(/\w/);

/** A pattern that cannot be searched for. Its message is for the user. */
export class BadPattern extends Error {}

/** @param {string} pattern @param {string} flags @returns {Instruction} The first. */
function compile(pattern, flags) {
  try {
    // The browser checks the syntax, so the parser below need not.
    RegExp(pattern, flags);
  } catch {
    throw new BadPattern("not a regex");
  }
  const tokens = (pattern.match(TOKEN) ?? []).toReversed();
  if (tokens.length > MAX_TOKENS) throw new BadPattern("regex too long");
  if (tokens.some((token) => UNSUPPORTED.test(token)))
    throw new BadPattern("no look-around or \\1");
  let count = 0;

  /** @param {Instruction[]} next @param {Partial<Instruction>} [fields] @returns {Instruction} */
  function emit(next, fields) {
    if (count === MAX_INSTRUCTIONS) throw new BadPattern("regex too long");
    return { id: count++, next, takes: fields?.takes, holds: fields?.holds };
  }

  /** Up to the end of the group. @returns {Part} */
  function alternatives() {
    /** @type {Part[][]} */
    const branches = [[]];
    for (let token = tokens.pop(); token && token !== ")"; token = tokens.pop()) {
      if (token === "|") branches.push([]);
      else branches.at(-1)?.push(repeated(atom(token)));
    }
    return (next) => emit(branches.map((it) => it.reduceRight((rest, part) => part(rest), next)));
  }

  /** @param {string} token @returns {Part} */
  function atom(token) {
    if (token.startsWith("(")) return alternatives();
    const holds = ASSERTIONS.get(token);
    const takes = holds ? undefined : characterTest(new RegExp(token, flags));
    return (next) => emit([next], { holds, takes });
  }

  /** With the repetition that follows it, if one does. @param {Part} part @returns {Part} */
  function repeated(part) {
    const [token, least, comma, most] = REPETITION.exec(tokens.at(-1) ?? "") ?? [];
    if (!token) return part;
    tokens.pop();
    const bounds = { "*": [0, Infinity], "+": [1, Infinity], "?": [0, 1] }[token];
    const [min, max] = bounds ?? [Number(least), Number(comma ? most || Infinity : least)];
    return (next) => {
      let first = emit([next]);
      if (max === Infinity) first.next.push(part(first));
      else for (let n = min; n < max; n++) first = emit([part(first), next]);
      for (let n = 0; n < min; n++) first = part(first);
      return first;
    };
  }

  // The instruction that leads nowhere is the match.
  return alternatives()(emit([]));
}

class Automaton {
  /** @type {State} */
  matched = { waiting: [], before: EDGE, moves: [] };
  /** @type {Map<string, State>} */
  #states = new Map();
  #cached = 0;
  #visits = 0;
  /** By instruction, the last move that has reached it. */
  #lastVisits = new Float64Array(MAX_INSTRUCTIONS);
  #first;

  /** @param {Instruction} first */
  constructor(first) {
    this.#first = first;
  }

  /** @param {Instruction[]} waiting @param {number} before */
  state(waiting, before) {
    const key = String.fromCharCode(before, ...waiting.map((it) => it.id));
    let state = this.#states.get(key);
    if (!state) {
      this.#cached += 2 * waiting.length + 200;
      if (this.#cached > MAX_CACHED) [this.#states, this.#cached] = [new Map(), 0];
      this.#states.set(key, (state = { waiting, before, moves: [] }));
    }
    return state;
  }

  /** The state after one more character. @param {State} state @param {number} code */
  move({ waiting, before }, code) {
    const after = code === END ? EDGE : isWord(code) ? WORD : OTHER;
    const visit = ++this.#visits;
    // A match can start anywhere.
    const [pending, moved] = [[this.#first, ...waiting], /** @type {Instruction[]} */ ([])];
    for (let instruction = pending.pop(); instruction; instruction = pending.pop()) {
      const { id, next, takes, holds } = instruction;
      if (this.#lastVisits[id] === visit) continue;
      this.#lastVisits[id] = visit;
      if (next.length === 0) return this.matched;
      if (takes?.(code)) moved.push(next[0]);
      else if (!takes && (holds?.(before, after) ?? true)) pending.push(...next);
    }
    return this.state(
      moved.toSorted((a, b) => a.id - b.id),
      after,
    );
  }
}

/**
 * Marks the texts that match. It yields often, so that its caller can pause it.
 * @param {string} pattern @param {"" | "i"} flags @param {string[]} texts
 * @returns {Generator<void, Uint8Array>}
 */
export function* matchRegex(pattern, flags, texts) {
  const automaton = new Automaton(compile(pattern, flags));
  const marks = new Uint8Array(texts.length);
  for (const [index, text] of texts.entries()) {
    let state = automaton.state([], EDGE);
    for (let at = 0; at <= text.length && state !== automaton.matched; at++) {
      const code = at < text.length ? text.charCodeAt(at) : END;
      if (!state.moves[code - END]) {
        state.moves[code - END] = automaton.move(state, code);
        yield;
      }
      state = state.moves[code - END];
    }
    marks[index] = Number(state === automaton.matched);
    if (index % 64 === 0) yield;
  }
  return marks;
}
