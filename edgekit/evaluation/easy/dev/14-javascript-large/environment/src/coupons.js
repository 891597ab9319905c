const { percentOf } = require("./numbers.js");

const PERCENT_OFF = new Map([["WELCOME", 10], ["STAFF", 25]]);

function applyCoupon(cents, code) {
  return cents - percentOf(cents, PERCENT_OFF.get(code.toUpperCase()) ?? 0);
}

module.exports = { applyCoupon };
