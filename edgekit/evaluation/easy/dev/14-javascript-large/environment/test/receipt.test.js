const assert = require("node:assert/strict");
const test = require("node:test");

const { receiptLine } = require("../src/receipt.js");

test("line", () => {
  assert.deepEqual(receiptLine({ name: "Mug", cents: 600, quantity: 2 }), "2 x Mug: $12.00");
});
