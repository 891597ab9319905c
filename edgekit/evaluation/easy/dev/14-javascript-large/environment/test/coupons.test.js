const assert = require("node:assert/strict");
const test = require("node:test");

const { applyCoupon } = require("../src/coupons.js");

test("known code", () => {
  assert.deepEqual(applyCoupon(1000, "welcome"), 900);
});
