const PLAYABLE = ["mp3", "flac", "ogg"];

export const isPlayable = (file) => PLAYABLE.includes(file.split(".").pop().toLowerCase());
