const assert = require("node:assert/strict");

const { addressLabel } = require("/app/src/address.js");
const { applyCoupon } = require("/app/src/coupons.js");
const { basketTotal } = require("/app/src/basket.js");
const { formatPrice } = require("/app/src/currency.js");
const { orderNumber } = require("/app/src/orders.js");
const { percentOf, sum } = require("/app/src/numbers.js");
const { receiptLine } = require("/app/src/receipt.js");
const { shippingCents } = require("/app/src/shipping.js");
const { withTax } = require("/app/src/tax.js");

let passed = 0;

function check(body) {
  body();
  passed += 1;
}

check(() => {
  assert.deepEqual(percentOf(999, 10), 100);
});

check(() => {
  assert.deepEqual(sum([1, 2, 3]), 6);
});

check(() => {
  assert.deepEqual(sum([]), 0);
});

check(() => {
  assert.deepEqual(basketTotal([{ cents: 250, quantity: 2 }]), 500);
});

check(() => {
  assert.deepEqual(basketTotal([{ cents: 250, quantity: 2 }, { cents: 100, quantity: 1 }]), 600);
});

check(() => {
  assert.deepEqual(basketTotal([{ cents: 1, quantity: 3 }, { cents: 10, quantity: 2 }, { cents: 100, quantity: 1 }]), 123);
});

check(() => {
  assert.deepEqual(withTax(1000, 20), 1200);
});

check(() => {
  assert.deepEqual(applyCoupon(1000, "welcome"), 900);
});

check(() => {
  assert.deepEqual(shippingCents(2500), 700);
});

check(() => {
  assert.deepEqual(formatPrice(1250), "$12.50");
});

check(() => {
  assert.deepEqual(receiptLine({ name: "Mug", cents: 600, quantity: 2 }), "2 x Mug: $12.00");
});

check(() => {
  assert.deepEqual(addressLabel({ name: "Ann", street: "1 High St", city: "Ely" }), "Ann\n1 High St\nEly");
});

check(() => {
  assert.deepEqual(orderNumber(2024, 7), "2024-0007");
});

console.log(`${passed} of 13 checks passed`);
