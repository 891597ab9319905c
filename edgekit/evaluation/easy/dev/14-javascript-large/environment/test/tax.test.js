const assert = require("node:assert/strict");
const test = require("node:test");

const { withTax } = require("../src/tax.js");

test("adds tax", () => {
  assert.deepEqual(withTax(1000, 20), 1200);
});
