const assert = require("node:assert/strict");

const { topScores } = require("/app/leaderboard.js");

let passed = 0;

function check(body) {
  body();
  passed += 1;
}

check(() => {
  assert.deepEqual(topScores([], 3), []);
});

check(() => {
  assert.deepEqual(topScores([40, 90, 10, 70], 2), [90, 70]);
});

check(() => {
  assert.deepEqual(topScores([9, 100, 20], 5), [100, 20, 9]);
});

check(() => {
  assert.deepEqual(topScores([5, 5, 1], 2), [5, 5]);
});

check(() => {
  const scores = [1, 3, 2];
  topScores(scores, 1);
  assert.deepEqual(scores, [1, 3, 2]);
});

console.log(`${passed} of 5 checks passed`);
