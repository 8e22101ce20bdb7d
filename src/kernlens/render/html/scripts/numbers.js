// Numbers as the terminal shows them.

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
