const assert = require("node:assert/strict");
const test = require("node:test");

const { orderNumber } = require("../src/orders.js");

test("padded", () => {
  assert.deepEqual(orderNumber(2024, 7), "2024-0007");
});
