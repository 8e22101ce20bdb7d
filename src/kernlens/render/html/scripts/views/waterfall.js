// The largest changes as a waterfall, each with its ratio beside it.

const CHARTED_ROWS = 10;

/** Steps start from zero and not from the baseline's total, which would dwarf them. */
function waterfall(comparison, pick) {
  const { unit, total } = comparison;
  const rows = chartedRows(comparison);
  let reached = 0;
  const edges = [0, ...rows.slice(0, -1).map((row) => (reached += row.change))];
  const along = scale(rangeOf(edges, false, 0.01), [0, 100]);
  const ticks = along.ticks(unit === "ms" ? 4 : 2);
  const ratios = ratioTracks(rows);

  const line = (row, index) => {
    const [from, to] = row === total ? [0, row.change] : edges.slice(index, index + 2);
    const tone = row === total ? "total" : row.change > 0 ? "bad" : "good";
    const ratio = row.ratio == null ? row.verdict : format.ratio(row.ratio);
    const figures = [`${format.change(row.change, unit)} ${unit}`, ratio, row.interval_text];
    const lines = [
      `${row.name} ${row.id ?? ""}`,
      row.about,
      [...new Set([...figures, row.verdict])].filter(Boolean).join("  ·  "),
      ...(row.changes ?? []),
    ];
    return make(
      row.key ? "button.fall" : "div.fall",
      {
        onclick: () => row.key && pick(row),
        onpointermove: (event) => event.pointerType === "touch" || tip(event, lines),
        onpointerleave: () => tip(),
      },
      make(
        "span.label",
        {},
        make("b", {}, breakable(row.name)),
        " ",
        row.id && make("span.id", {}, row.id),
        " ",
        row.variant && make("span.how", {}, row.variant),
        make("span.about", {}, breakable(row.about)),
      ),
      make(
        "span.track",
        {},
        trackGrid(along, ticks, 0),
        stretch(`span.drop.${tone}`, along.at(from), along.at(to)),
      ),
      make("span.number.change", {}, format.change(row.change, unit)),
      ratios.track(row),
      make("span.number.ratio", {}, ratio),
    );
  };
  const axes = [trackAxis(along, ticks, `change, ${unit}`), ratios.axis];
  const widest = most(rows.map((row) => format.change(row.change, unit).length));
  const foot = make(
    "div.fall",
    {},
    axes.map((axis) => [make("span"), axis]),
  );
  return make("div", { style: `--figure:${widest}ch` }, rows.map(line), foot);
}

/** Returns the largest changes, those in the direction of the total first; then the rest, and the total. */
function chartedRows({ rows, total, row_count }) {
  const largest = rows
    .slice(0, CHARTED_ROWS)
    .sort((a, b) => (b.change - a.change) * (total.change || 1));
  const change = total.change - sum(largest.map((row) => row.change));
  const others = row_count - largest.length;
  const rest = others ? [{ name: format.counted(others, "other"), change }] : [];
  return [...largest, ...rest, total];
}
