const isFilled = (value) => typeof value === "string" && value.trim() !== "";

const missingFields = (form, required) => {
  return required.filter((name) => isFilled(form[name]));
};

module.exports = { isFilled, missingFields };
