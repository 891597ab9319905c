const assert = require("node:assert/strict");
const test = require("node:test");

const { shippingCents } = require("../src/shipping.js");

test("heavy parcel", () => {
  assert.deepEqual(shippingCents(2500), 700);
});
