// Numbers as the terminal shows them, and names cut to fit.

const formatters = [];
function fixed(value, places) {
  const digits = { minimumFractionDigits: places, maximumFractionDigits: places };
  return (formatters[places] ??= new Intl.NumberFormat("en-US", digits)).format(value);
}
const orDash = (write) => (value) => (value == null ? "–" : write(value));

const format = {
  count: orDash((value) => fixed(value, Number.isInteger(value) ? 0 : 1)),
  amount: orDash((value) => {
    const size = Math.abs(value);
    if (size === 0) return "0";
    if (size < 1e-4) return value.toExponential(2);
    return fixed(value, Math.max(2 - Math.floor(Math.log10(size)), size < 1e5 ? 1 : 0));
  }),
  percent: orDash((part) => (part > 0 && part < 0.0005 ? "<0.1%" : `${fixed(100 * part, 1)}%`)),
  ratio: orDash(
    (value) => `${value >= 0.1 && value < 100 ? fixed(value, 2) : format.amount(value)}x`,
  ),
  cost: (value, unit) => (unit === "ms" ? format.amount(value) : format.count(value)),
  change: (value, unit) =>
    (value > 0 ? "+" : value < 0 ? "−" : "") + format.cost(Math.abs(value), unit),
  counted: (value, noun) => `${format.count(value)} ${noun}${value === 1 ? "" : "s"}`,
};

const shorten = (text, limit) => (text.length > limit ? `${text.slice(0, limit - 1)}…` : text);

/** Shortens names so that those that differ still differ: what a pair shares is cut first. */
function shortenApart(names, limit) {
  const shared = (a, b) => {
    let length = 0;
    while (length < a.length && a[length] === b[length]) length++;
    return length;
  };
  const short = names.map((name) => {
    const alike = Math.max(0, ...names.map((other) => (other === name ? 0 : shared(name, other))));
    if (name.length <= limit || alike < limit - 4) return shorten(name, limit);
    const head = Math.floor(limit / 4);
    const from = Math.min(alike - head, name.length - (limit - head - 1));
    return shorten(`${name.slice(0, head)}…${name.slice(from)}`, limit);
  });
  const clashes = (cut, at) => short.some((other, i) => other === cut && names[i] !== names[at]);
  return short.map((cut, at) => (clashes(cut, at) ? names[at] : cut));
}

const sum = (values) => values.reduce((total, value) => total + (value ?? 0), 0);
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
