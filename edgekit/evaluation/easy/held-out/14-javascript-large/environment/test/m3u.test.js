import assert from "node:assert/strict";
import test from "node:test";

import { readPlaylist } from "../src/m3u.js";

test("skips comments", () => {
  assert.deepEqual(readPlaylist("#EXTM3U\na.mp3\n"), ["a.mp3"]);
});
