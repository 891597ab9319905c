const assert = require("node:assert/strict");
const test = require("node:test");

const { percentOf } = require("../src/numbers.js");

test("percent is rounded", () => {
  assert.deepEqual(percentOf(999, 10), 100);
});
