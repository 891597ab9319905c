import assert from "node:assert/strict";

import { downloadName } from "/app/download.js";

let passed = 0;

function check(body) {
  body();
  passed += 1;
}

check(() => {
  assert.deepEqual(downloadName("tax return", "pdf"), "tax_return.pdf");
});

check(() => {
  assert.deepEqual(downloadName("my holiday photos", "zip"), "my_holiday_photos.zip");
});

check(() => {
  assert.deepEqual(downloadName(" a b c d ", "txt"), "a_b_c_d.txt");
});

check(() => {
  assert.deepEqual(downloadName("notes", "md"), "notes.md");
});

console.log(`${passed} of 4 checks passed`);
