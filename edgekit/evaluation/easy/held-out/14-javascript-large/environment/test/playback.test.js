import assert from "node:assert/strict";
import test from "node:test";

import { nextIndex } from "../src/playback.js";

test("repeats", () => {
  assert.deepEqual(nextIndex(2, 3, true), 0);
});
