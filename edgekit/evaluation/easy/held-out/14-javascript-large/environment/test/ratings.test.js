import assert from "node:assert/strict";
import test from "node:test";

import { stars } from "../src/ratings.js";

test("three stars", () => {
  assert.deepEqual(stars(3), "***--");
});
