import assert from "node:assert/strict";
import test from "node:test";

import { remember } from "../src/history.js";

test("no duplicates", () => {
  assert.deepEqual(remember([1, 2], 2), [2, 1]);
});
