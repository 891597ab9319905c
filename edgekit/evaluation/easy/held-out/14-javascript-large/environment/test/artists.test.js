import assert from "node:assert/strict";
import test from "node:test";

import { credit } from "../src/artists.js";

test("with a guest", () => {
  assert.deepEqual(credit("Ona", ["Lee"]), "Ona feat. Lee");
});
