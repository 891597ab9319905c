const { sum } = require("./numbers.js");

function basketTotal(lines) {
  return sum(lines.map((line) => line.cents * line.quantity));
}

module.exports = { basketTotal };
