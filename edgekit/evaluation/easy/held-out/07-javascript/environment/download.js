export const downloadName = (title, extension) => {
  const base = title.trim().replace(" ", "_");
  return `${base}.${extension}`;
};
