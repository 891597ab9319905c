import assert from "node:assert/strict";
import test from "node:test";

import { isPlayable } from "../src/formats.js";

test("upper case extension", () => {
  assert.deepEqual(isPlayable("Rain.MP3"), true);
});
