const TURNS = 100_000;
let sink = 0;

/** @param {number} turns */
function spin(turns) {
  let x = sink;
  for (let i = 0; i < turns; i++) x = (Math.imul(x, 31) + i) & 0xffffff;
  return x;
}

function heavy() {
  sink = spin(3 * TURNS);
}

function callback() {
  return spin(TURNS);
}

function light() {
  sink = JSON.parse("0", callback);
}

function main() {
  for (let round = 0; ; round++) {
    heavy();
    light();
    if (round === 5) require("fs").writeSync(1, "\n");
  }
}

main();
