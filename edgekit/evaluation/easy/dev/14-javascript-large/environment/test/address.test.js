const assert = require("node:assert/strict");
const test = require("node:test");

const { addressLabel } = require("../src/address.js");

test("no flat", () => {
  assert.deepEqual(addressLabel({ name: "Ann", street: "1 High St", city: "Ely" }), "Ann\n1 High St\nEly");
});
