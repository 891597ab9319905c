import assert from "node:assert/strict";
import test from "node:test";

import { Spooler } from "../spooler.js";

test("nothing to print", () => {
  assert.deepEqual(new Spooler().next(), null);
});

test("oldest job first", () => {
  const spooler = new Spooler();
  spooler.add("a.pdf");
  spooler.add("b.pdf");
  assert.deepEqual(spooler.next(), "a.pdf");
});
