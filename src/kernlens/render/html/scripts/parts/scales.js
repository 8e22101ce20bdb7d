// From values to places along an axis, and the round values at which to mark it.

/** Maps the values from `low` to `high` onto the places from `from` to `to`. */
function scale([low, high], [from, to], logarithmic = false) {
  const [bend, unbend] = logarithmic ? [Math.log10, (power) => 10 ** power] : [Number, Number];
  const slope = (to - from) / (bend(high) - bend(low));
  return {
    at: (value) => from + (bend(value) - bend(low)) * slope,
    value: (place) => unbend(bend(low) + (place - from) / slope),
    ticks: (count, whole) => (logarithmic ? logTicks : evenTicks)(low, high, count, whole),
  };
}

/** Returns a range that holds the values, with a margin as a fraction of it at each end. */
function rangeOf(values, logarithmic, margin = 0.04) {
  if (logarithmic) {
    const powers = values.filter((value) => value > 0).map(Math.log10);
    return rangeOf(powers, false, margin).map((power) => 10 ** power);
  }
  const [low, high] = values.length ? [least(values), most(values)] : [0, 1];
  const room = (high - low) * margin || 0.5;
  return [low - room, high + room];
}

function evenTicks(low, high, count, whole) {
  const rough = Math.max((high - low) / Math.max(count, 1), whole ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((digit) => digit * power >= 0.8 * rough);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1 || 0;
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(14)));
}

function logTicks(low, high, count) {
  const decades = Math.log10(high / low);
  if (decades < 0.7) return evenTicks(low, high, count);
  const digits = [
    [1, 2, 3, 5, 7],
    [1, 2, 5],
    [1, 3],
  ].find((d) => d.length * decades <= count + 1);
  const stride = Math.ceil(decades / (count + 1));
  const ticks = [];
  for (let power = Math.floor(Math.log10(low)); power <= Math.log10(high); power++) {
    if (digits || power % stride === 0)
      ticks.push(...(digits ?? [1]).map((digit) => Number(`${digit}e${power}`)));
  }
  return ticks.filter((tick) => tick >= low && tick <= high);
}

const tickDigits = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 12 });
const tickText = (value) => tickDigits.format(value || 0).replace("-", "−");
