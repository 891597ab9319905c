export function credit(artist, guests = []) {
  return guests.length ? `${artist} feat. ${guests.join(", ")}` : artist;
}
