const assert = require("node:assert/strict");

const { isFilled, missingFields } = require("/app/form.js");

let passed = 0;

function check(body) {
  body();
  passed += 1;
}

check(() => {
  assert.deepEqual(isFilled("  "), false);
});

check(() => {
  assert.deepEqual(missingFields({ name: "Ann", email: "" }, ["name", "email"]), ["email"]);
});

check(() => {
  assert.deepEqual(missingFields({}, ["a", "b"]), ["a", "b"]);
});

check(() => {
  assert.deepEqual(missingFields({ a: "x" }, ["a"]), []);
});

check(() => {
  assert.deepEqual(isFilled("x"), true);
});

console.log(`${passed} of 5 checks passed`);
