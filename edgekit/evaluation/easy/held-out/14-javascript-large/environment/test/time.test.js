import assert from "node:assert/strict";
import test from "node:test";

import { toSeconds } from "../src/time.js";

test("rounds milliseconds", () => {
  assert.deepEqual(toSeconds(1600), 2);
});
