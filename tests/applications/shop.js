// A Fastify route with a hook, a validated query and a serialised answer.
const server = require("fastify")();
const { announce } = require("./peer.js");

const order = { type: "object", properties: { id: { type: "integer" }, price: { type: "string" } } };
const schema = {
  querystring: { type: "object", properties: { customer: { type: "integer" } } },
  response: { 200: { type: "array", items: order } },
};

/** @param {number} customer */
function ordersOf(customer) {
  const cents = Array.from({ length: 40 }, (_, id) => ((customer + id) * 7919) % 100_000);
  return cents.sort((a, b) => b - a).map((it, id) => ({ id, price: (it / 100).toFixed(2) }));
}

server.addHook("onSend", async (request, reply) => void reply.header("x-request-id", request.id));
server.get("/orders", { schema }, async (request) => ordersOf(request.query.customer));
server.listen({ host: "127.0.0.1", port: 0 }).then(() => announce(server.server.address().port));
