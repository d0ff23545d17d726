const { setTimeout: sleep } = require("timers/promises");

const [WORKERS, ORDERS, PAGES] = [2, 2000, 400];

function render() {
  const fresh = Array.from({ length: ORDERS }, (_, id) => ({ id, cents: (Math.random() * 1e5) | 0 }));
  const orders = JSON.parse(JSON.stringify(fresh));
  orders.sort((one, other) => one.cents - other.cents);
  return orders.map(({ id, cents }) => `<li>${id}: ${(cents / 100).toFixed(2)}</li>`).join("");
}

function remember(cache, page) {
  if (cache.length === PAGES) cache.length = 0;
  cache.push(Buffer.from(page));
}

function handle(cache) {
  remember(cache, render());
}

async function serve() {
  for (const cache = []; ; ) {
    handle(cache);
    await sleep(2 + Math.random() * 8);
  }
}

for (let i = 0; i < WORKERS; i++) serve();
