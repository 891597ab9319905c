export function moveTrack(tracks, from, to) {
  const moved = [...tracks];
  moved.splice(to, 0, ...moved.splice(from, 1));
  return moved;
}
