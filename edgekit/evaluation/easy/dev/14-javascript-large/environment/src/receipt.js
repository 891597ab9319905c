const { formatPrice } = require("./currency.js");

function receiptLine({ name, cents, quantity }) {
  return `${quantity} x ${name}: ${formatPrice(cents * quantity)}`;
}

module.exports = { receiptLine };
