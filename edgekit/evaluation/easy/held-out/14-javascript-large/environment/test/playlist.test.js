import assert from "node:assert/strict";
import test from "node:test";

import { moveTrack } from "../src/playlist.js";

test("move to the end", () => {
  assert.deepEqual(moveTrack(["a", "b", "c"], 0, 2), ["b", "c", "a"]);
});
