const assert = require("node:assert/strict");
const test = require("node:test");

const { basketTotal } = require("../src/basket.js");

test("one product", () => {
  assert.deepEqual(basketTotal([{ cents: 250, quantity: 2 }]), 500);
});

test("two products", () => {
  assert.deepEqual(basketTotal([{ cents: 250, quantity: 2 }, { cents: 100, quantity: 1 }]), 600);
});
