function shippingCents(grams) {
  return 400 + 150 * Math.floor(grams / 1000);
}

module.exports = { shippingCents };
