import assert from "node:assert/strict";
import test from "node:test";

import { downloadName } from "../download.js";

test("two words", () => {
  assert.deepEqual(downloadName("tax return", "pdf"), "tax_return.pdf");
});

test("three words", () => {
  assert.deepEqual(downloadName("my holiday photos", "zip"), "my_holiday_photos.zip");
});
