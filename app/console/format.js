// Numbers and names, as they are shown.

export const whole = (value) => value.toLocaleString("en");
export const percent = (share) => (share == null ? "–" : `${+(100 * share).toFixed(1)}%`);
export const counted = (count, one, many = `${one}s`) => `${whole(count)} ${count === 1 ? one : many}`;
export const seriesCount = (count) => counted(count, "series", "series");

export function number(value, digits = 4) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e12)) return (+value.toPrecision(digits)).toExponential();
  return size >= 10 ** digits ? whole(Math.round(value)) : value.toLocaleString("en", { maximumSignificantDigits: digits });
}

export const MEASURES = {
  auto: "Auto",
  euclidean: "Euclidean",
  dtw: "DTW",
  adtw: "ADTW",
  msm: "MSM",
  dcs: "DCS",
  learned: "Learned",
};

/** A measure's name as it stands inside a sentence. */
export const measurePhrase = (name) => ({ euclidean: "Euclidean distance", learned: "the learned measure" })[name] ?? MEASURES[name];

const paramsText = (params) => Object.entries(params).map((pair) => pair.join(" ")).join(", ");
export const measureText = ({ measure, params }) => [MEASURES[measure], paramsText(params)].filter(Boolean).join(", ");
export const hasLabels = (collection) => Object.keys(collection.labels).length > 0;
export const channelName = (collection, index) => collection.channel_names?.[index] ?? `channel ${index}`;

export const metadataFacts = (metadata) =>
  Object.entries(metadata).map(([key, value]) => [key, typeof value === "string" ? value : JSON.stringify(value)]);

export function importCounts(result) {
  const kinds = ["created", "replaced", "appended", "unchanged"].filter((kind) => result[kind]);
  return kinds.map((kind) => `${seriesCount(result[kind])} ${kind}`).join(", ") || counted(0, "change");
}

export function collectionFacts({ count, length, lengths, channels, labels }) {
  const classes = Object.keys(labels).length;
  return [
    lengths === "any" ? counted(count, "recording") : seriesCount(count),
    length && `${lengths === "resample" ? "resampled to " : ""}${counted(length, "point")}`,
    channels > 1 && counted(channels, "channel"),
    classes && counted(classes, "class", "classes"),
  ].filter(Boolean).join(" · ");
}
