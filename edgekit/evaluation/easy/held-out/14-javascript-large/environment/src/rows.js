import { formatDuration } from "./time.js";

export function trackRow(track) {
  return `${track.title} (${formatDuration(track.seconds)})`;
}
