export const remember = (history, id) => [id, ...history.filter((other) => other !== id)].slice(0, 50);
