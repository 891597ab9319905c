const assert = require("node:assert/strict");
const test = require("node:test");

const { formatPrice } = require("../src/currency.js");

test("two decimals", () => {
  assert.deepEqual(formatPrice(1250), "$12.50");
});
