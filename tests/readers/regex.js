// Checks the page's regular expressions against those of JavaScript, on random patterns and texts.

import assert from "node:assert/strict";
import { BadPattern, matchRegex } from "../../stackpulse-user/src/export/flame/page/regex.js";
import { Random } from "./random.js";

const PIECES = String.raw`a b B _ : < é . . ^ $ \b \B \w \W \d \. \( \x61 [ab] [^a] [\]a] [a-c:] []
  ( ( (?: (?<n> ) ) ) | * * + ? *? +? {2} {0,2} {1,} {2,3}? { } ] {,1}`.split(/\s+/);

/** @param {string} pattern @param {"" | "i"} flags @param {string[]} texts */
function marks(pattern, flags, texts) {
  const search = matchRegex(pattern, flags, texts);
  for (;;) {
    const step = search.next();
    if (step.done) return [...step.value].map(Boolean);
  }
}

const random = new Random(1);
/** @param {ArrayLike<string>} pieces @param {number} most */
const joined = (pieces, most) =>
  Array.from({ length: random.share() * (most + 1) }, () => random.pick(pieces)).join("");
const texts = Array.from({ length: 40 }, () => joined("aabbAB_:<.(]{1 éÉ", 7));

let compared = 0;
for (let round = 0; round < 10_000; round++) {
  const [pattern, flags] = [joined(PIECES, 8), random.pick(/** @type {const} */ (["", "i"]))];
  let regex;
  try {
    regex = new RegExp(pattern, flags);
  } catch {
    assert.throws(() => marks(pattern, flags, texts), BadPattern, pattern);
    continue;
  }
  const expected = texts.map((text) => regex.test(text));
  assert.deepEqual(marks(pattern, flags, texts), expected, `/${pattern}/${flags}`);
  compared++;
}
assert(compared > 3000, `${compared} patterns were valid`);

// This one has more states than the cache holds.
const long = Array.from({ length: 100 }, () => joined("ab", 600));
assert.deepEqual(
  marks("a.{16}b$", "", long),
  long.map((text) => /a.{16}b$/.test(text)),
);
for (const pattern of [
  "(?=a)",
  "(?<!a)b",
  "(a)\\1",
  "((){999}){999}",
  "(".repeat(3000) + ")".repeat(3000),
])
  assert.throws(() => marks(pattern, "", texts), BadPattern, pattern);
