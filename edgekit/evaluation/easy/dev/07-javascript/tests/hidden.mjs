import assert from "node:assert/strict";

import { Spooler } from "/app/spooler.js";

let passed = 0;

function check(body) {
  body();
  passed += 1;
}

check(() => {
  assert.deepEqual(new Spooler().next(), null);
});

check(() => {
  const spooler = new Spooler();
  spooler.add("a.pdf");
  spooler.add("b.pdf");
  assert.deepEqual(spooler.next(), "a.pdf");
});

check(() => {
  const s = new Spooler(["a", "b"]);
  s.add("c");
  assert.deepEqual([s.next(), s.next(), s.next(), s.next()], ["a", "b", "c", null]);
});

check(() => {
  const s = new Spooler(["a"]);
  assert.deepEqual([s.next(), s.next()], ["a", null]);
});

console.log(`${passed} of 4 checks passed`);
