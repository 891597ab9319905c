export const stars = (rating) => "*".repeat(rating).padEnd(5, "-");
