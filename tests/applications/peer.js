// Runs V8's own profiler on request, through the calls that `node --cpu-prof` makes.
const fs = require("node:fs");
const inspector = require("node:inspector");
const path = require("node:path");
const readline = require("node:readline");

/** @param {inspector.Profiler.Profile} profile */
function fold({ nodes }) {
  const stacks = new Map([[nodes[0].id, "node"]]);
  let text = "";
  for (const { id, callFrame, children = [], hitCount } of nodes) {
    const { functionName, url } = callFrame;
    const frame = url ? `${functionName} (${path.basename(url)})` : functionName;
    const stack = `${stacks.get(id)};${frame.replaceAll(";", ":")}`;
    for (const child of children) stacks.set(child, stack);
    if (hitCount) text += `${stack} ${hitCount}\n`;
  }
  return text;
}

/** @param {number} port */
exports.announce = function announce(port) {
  const session = new inspector.Session();
  readline.createInterface(process.stdin).on("line", (line) => {
    if (line === "start") {
      session.connect();
      session.post("Profiler.enable");
      session.post("Profiler.start");
    } else {
      session.post("Profiler.stop", (_, it) => fs.writeFileSync("peer.folded", fold(it.profile)));
      session.disconnect();
    }
    process.stdout.write("\n");
  });
  process.stdout.write(`${port}\n`);
};
