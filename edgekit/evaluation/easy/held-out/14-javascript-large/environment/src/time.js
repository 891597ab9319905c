export function formatDuration(totalSeconds) {
  const minutes = Math.floor(totalSeconds / 60);
  const seconds = String(totalSeconds % 60);
  return `${minutes}:${seconds}`;
}

export const toSeconds = (milliseconds) => Math.round(milliseconds / 1000);
