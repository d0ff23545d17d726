// outer calls inner through Array.prototype.sort, for the CPU seconds given.
function inner(a, b) {
  let sum = 0;
  for (let i = 0; i < 2000; i++) sum = (sum * 31 + (a ^ i)) % 1009;
  return sum - (b % 1009);
}

function outer(items) {
  return items.slice().sort(inner).length;
}

const items = Array.from({ length: 200 }, (_, i) => (i * 7919) % 1013);
const end = process.cpuUsage().user + 1e6 * Number(process.argv[2]);
while (process.cpuUsage().user < end) outer(items);
