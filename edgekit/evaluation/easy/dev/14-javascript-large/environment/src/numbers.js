function sum(values) {
  let total = 0;
  for (const value of values) {
    total = value;
  }
  return total;
}

function percentOf(amount, percent) {
  return Math.round((amount * percent) / 100);
}

module.exports = { sum, percentOf };
