// Where a series' points lie along a plot: at their times if its outline has those, and else at their numbers.

const ISO = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d)(:\d\d)?(:\d\d)?(\.\d+)?)?Z?(?:([+-])(\d\d):?(\d\d)?)?$/;
const DAY = 86400;
const BRIEFEST = 0.02; // seconds that dates can label, as they end at the millisecond

/** Seconds since 1970, and those that its zone is ahead. `Date` alone drops microseconds, and assumes the viewer's zone. */
function moment(text) {
  const [, day, hour = "00", minute = ":00", second = "", fraction = 0, sign = "+", hours = 0, minutes = 0] = ISO.exec(text) ?? [];
  const zone = `${sign}60` * (60 * hours + +minutes);
  return { zone, seconds: day ? Date.parse(`${day}T${hour}${minute}${second}Z`) / 1000 - zone + +fraction : NaN };
}

/** Labels for ticks that are `step` seconds apart. A time of day has its date below it, where that is new. */
export function dateLabels(ticks, step) {
  const texts = ticks.map((seconds) => new Date(Math.round(1000 * seconds)).toISOString().split("T"));
  return texts.map(([day, time], index) => {
    if (step >= DAY) return day.slice(0, step >= 365 * DAY ? 4 : step >= 28 * DAY ? 7 : 10);
    return time.slice(0, step >= 60 ? 5 : step >= 1 ? 8 : 12) + (day === texts[index - 1]?.[0] ? "" : `\n${day}`);
  });
}

/** `place(point, time?)` gives an x, and `axis` is for `plot`. Dates are shown in the zone of the outline's first. */
export function timeline({ start, step, times }) {
  const dated = typeof times?.[0] === "string";
  const zone = dated && moment(times[0]).zone;
  const valueOf = (time) => (dated ? moment(time).seconds + zone : time);
  const values = times?.map(valueOf) ?? [];
  const steps = values.slice(1).map((value, index) => value - values[index]);
  const span = values.at(-1) - values[0];
  if (!(span > 0)) return { place: (point) => point, axis: { integers: true } };

  // Where ticks would differ only in their last digits, they count from the first time.
  const relative = dated ? span < BRIEFEST : Math.abs(values[0]) > Math.min(1e12, 1e6 * span);
  const origin = relative ? values[0] : 0;
  const usual = steps.toSorted((a, b) => a - b)[(steps.length - 1) >> 1];
  function place(point, time) {
    if (time != null) return valueOf(time) - origin;
    const buckets = (point - start) / step;
    const index = Math.max(0, Math.min(steps.length, Math.floor(buckets)));
    // Only a bucket's start is known. Its other points keep the usual pace, so that none is drawn inside a gap.
    return values[index] - origin + (buckets - index) * Math.min(usual, steps[index] ?? usual);
  }
  return { place, axis: relative ? { label: `${dated ? "seconds" : "time"} after ${times[0]}` } : { dates: dated } };
}
