const orderNumber = (year, serial) => `${year}-${String(serial).padStart(4, "0")}`;

module.exports = { orderNumber };
