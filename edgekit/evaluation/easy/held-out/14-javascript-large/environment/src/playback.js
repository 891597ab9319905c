export function nextIndex(index, length, repeat) {
  if (index + 1 < length) {
    return index + 1;
  }
  return repeat ? 0 : null;
}
