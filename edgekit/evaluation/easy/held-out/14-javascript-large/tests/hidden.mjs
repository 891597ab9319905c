import assert from "node:assert/strict";

import { credit } from "/app/src/artists.js";
import { formatDuration, toSeconds } from "/app/src/time.js";
import { isPlayable } from "/app/src/formats.js";
import { moveTrack } from "/app/src/playlist.js";
import { nextIndex } from "/app/src/playback.js";
import { readPlaylist } from "/app/src/m3u.js";
import { remember } from "/app/src/history.js";
import { stars } from "/app/src/ratings.js";
import { trackRow } from "/app/src/rows.js";

let passed = 0;

function check(body) {
  body();
  passed += 1;
}

check(() => {
  assert.deepEqual(toSeconds(1600), 2);
});

check(() => {
  assert.deepEqual(formatDuration(0), "0:00");
});

check(() => {
  assert.deepEqual(formatDuration(609), "10:09");
});

check(() => {
  assert.deepEqual(formatDuration(70), "1:10");
});

check(() => {
  assert.deepEqual(trackRow({ title: "Tide", seconds: 754 }), "Tide (12:34)");
});

check(() => {
  assert.deepEqual(trackRow({ title: "Rain", seconds: 185 }), "Rain (3:05)");
});

check(() => {
  assert.deepEqual(trackRow({ title: "Sun", seconds: 120 }), "Sun (2:00)");
});

check(() => {
  assert.deepEqual(moveTrack(["a", "b", "c"], 0, 2), ["b", "c", "a"]);
});

check(() => {
  assert.deepEqual(nextIndex(2, 3, true), 0);
});

check(() => {
  assert.deepEqual(remember([1, 2], 2), [2, 1]);
});

check(() => {
  assert.deepEqual(credit("Ona", ["Lee"]), "Ona feat. Lee");
});

check(() => {
  assert.deepEqual(isPlayable("Rain.MP3"), true);
});

check(() => {
  assert.deepEqual(readPlaylist("#EXTM3U\na.mp3\n"), ["a.mp3"]);
});

check(() => {
  assert.deepEqual(stars(3), "***--");
});

console.log(`${passed} of 14 checks passed`);
