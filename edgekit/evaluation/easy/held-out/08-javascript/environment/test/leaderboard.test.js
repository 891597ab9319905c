const assert = require("node:assert/strict");
const test = require("node:test");

const { topScores } = require("../leaderboard.js");

test("no scores", () => {
  assert.deepEqual(topScores([], 3), []);
});

test("best two", () => {
  assert.deepEqual(topScores([40, 90, 10, 70], 2), [90, 70]);
});
