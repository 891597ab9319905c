const assert = require("node:assert/strict");
const test = require("node:test");

const { isFilled, missingFields } = require("../form.js");

test("blank is not filled", () => {
  assert.deepEqual(isFilled("  "), false);
});

test("empty email is missing", () => {
  assert.deepEqual(missingFields({ name: "Ann", email: "" }, ["name", "email"]), ["email"]);
});
