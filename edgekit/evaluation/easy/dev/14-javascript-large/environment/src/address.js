function addressLabel({ name, street, flat, city }) {
  return [name, flat, street, city].filter(Boolean).join("\n");
}

module.exports = { addressLabel };
