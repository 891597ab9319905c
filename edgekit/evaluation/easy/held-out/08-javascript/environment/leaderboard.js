// The best `count` scores, highest first.
function topScores(scores, count) {
  const sorted = [...scores].sort((a, b) => a - b);
  return sorted.slice(0, count);
}

module.exports = { topScores };
