const { percentOf } = require("./numbers.js");

const withTax = (cents, rate) => cents + percentOf(cents, rate);

module.exports = { withTax };
