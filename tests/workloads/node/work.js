// work.js MODE: runs the call graph of that name for good, and prints a line when it is warm.
// The tests know the numbers of some of these lines.
const { writeSync } = require("fs");
const { Worker, isMainThread } = require("worker_threads");

let sink = 0;
/** @type {unknown[]} */
const kept = [];

/** @param {number} turns */
function spin(turns) {
  let x = sink;
  for (let i = 0; i < turns; i++) x = (Math.imul(x, 31) + i) & 0xffffff;
  return x;
}

function heavy() {
  sink = spin(30_000);
}

function light() {
  sink = spin(10_000);
}

class Point {
  /** @param {number} x */
  constructor(x) {
    this.x = tiny(x);
  }

  get twice() {
    return 2 * tiny(this.x);
  }
}

/** @param {number} x */
function tiny(x) {
  return (x + 1) & 0xff;
}

function* counter() {
  for (let i = 0; i < 20; i++) yield tiny(i);
}

function small() {
  for (const x of counter()) sink = new Point(x).twice;
  [1, 2, 3].forEach((x) => tiny(x));
}

/** Its closures are young, and what it keeps leaves holes among the old objects. */
function garbage() {
  for (let i = 0; i < 20; i++) {
    const fresh = () => new Array(100).fill(spin(100));
    kept[(sink = (sink * 31 + 7) & 0xfff)] = fresh();
  }
}

/** @param {number} depth @returns {number} */
function recurse(depth) {
  return depth === 0 ? spin(300_000) : recurse(depth - 1) + 1;
}

let discard = () => {};
let turn = 0;

function inner() {
  if (++turn % 200 === 0) discard();
  return spin(2000);
}

function middle() {
  return inner() + 1;
}

function outer() {
  for (let i = 0; i < 10; i++) sink = middle();
}

/** Each pair of functions has the same shape as the last, and so is likely to get its addresses. */
function evaluated() {
  const id = String(++turn).padStart(7, "0");
  const callee = `function b${id}(x) { for (let i = 0; i < 999; i++) x = (x * 3 + i) & 255; return x }`;
  const caller = `function a${id}(x) { for (let i = 0; i < 999; i++) x = b${id}(x); return x }`;
  sink = new Function(`${callee}\n${caller}\nreturn a${id}`)()(sink);
}

function callback() {
  return spin(10_000);
}

// (module (import "m" "f" (func $f)) (func (export "run") (local i32)
//   (loop (br_if 0 (i32.lt_s (local.tee 0 (i32.add (local.get 0) (i32.const 1))) (i32.const 50000))))
//   (call $f)))
const WASM =
  "0061736d01000000010401600000020701016d01660000030201000707010372756e0001" +
  "0a19011701017f0340200041016a220041d08603480d000b10000b";
/** @type {Function | undefined} */
let run;

function wasm() {
  run ??= /** @type {Function} */ (
    new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(WASM, "hex")), { m: { f: callback } }).exports.run
  );
  run();
}

const WORDS = "one two three ".repeat(40);

function regexp() {
  sink = Number(/(\w+) (\w+) \2\d/.test(WORDS));
}

function addon() {
  sink = require("./addon.node")(callback);
}

function blocked() {
  require("child_process").execFileSync("sleep", ["0.02"]);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
}

/** @type {Record<string, (() => unknown)[]>} */
const MODES = {
  split: [heavy, light],
  small: [small],
  mixed: [heavy, light, ...Array(40).fill(small)],
  garbage: [garbage, small],
  deep: [recurse.bind(null, 2000)],
  deopt: [outer],
  evaluated: [evaluated],
  foreign: [wasm, regexp, addon],
};

/** @param {(() => unknown)[]} steps */
function main(steps) {
  const start = Date.now();
  for (let isWarm = false; ; ) {
    for (let i = 0; i < steps.length; i++) steps[i]();
    if (!isWarm && Date.now() - start > 150) isWarm = writeSync(1, "\n") > 0;
  }
}

const mode = process.argv[2];
if (mode === "deopt") discard = new Function("f", "%DeoptimizeFunction(f)").bind(null, outer);
if (mode === "waits") {
  setInterval(blocked, 80);
  setImmediate(writeSync, 1, "\n");
} else if (mode === "workers" && isMainThread) {
  for (const own of ["split", "small"]) new Worker(__filename, { argv: [own] });
} else {
  main(MODES[mode]);
}
