import assert from "node:assert/strict";
import test from "node:test";

import { trackRow } from "../src/rows.js";

test("long track", () => {
  assert.deepEqual(trackRow({ title: "Tide", seconds: 754 }), "Tide (12:34)");
});

test("short track", () => {
  assert.deepEqual(trackRow({ title: "Rain", seconds: 185 }), "Rain (3:05)");
});
