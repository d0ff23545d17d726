// Checks and compiles one file after another with TypeScript, as an editor's server does.
const ts = require("typescript");
const { announce } = require("./peer.js");

const files = process.argv.slice(2);
const options = { allowJs: true, checkJs: true, noResolve: true, outDir: "out", types: [] };

/** @param {number} turn */
function compile(turn) {
  const file = files[turn % files.length];
  const program = ts.createProgram([file], { ...options, lib: ["lib.es5.d.ts"] });
  program.getSemanticDiagnostics(program.getSourceFile(file));
  program.emit(undefined, () => {});
  setImmediate(compile, turn + 1);
}

announce(0);
compile(0);
