// The waterfall of where the difference went, and the ratios beside it.

function rowHover(row, unit) {
  const ratio = row.ratio && [format.ratio(row.ratio), row.interval && `(${row.interval_text})`];
  const figures = [`${format.change(row.change, unit)} ${unit}`, ratio, row.verdict]
    .flat()
    .filter(Boolean);
  const lines = [
    `${row.name} ${row.id ?? ""}`,
    row.about,
    figures.join("  "),
    ...(row.changes ?? []),
  ];
  return chartText(...lines.map((line) => shorten(line ?? "", 70)));
}

const rowsHeight = (rows) => 64 + 34 * rows.length;

/** Fixed margins keep the rows of the two charts level. */
function rowLayout(rows, width, labelled = true) {
  const room = Math.round(width / (width > 500 ? 14 : 17));
  const label = (row) => chartText(shorten(row.name, room), shorten(row.about ?? "", room));
  return {
    height: rowsHeight(rows),
    margin: { l: 12, r: 12, t: 8, b: 56 },
    dragmode: false,
    yaxis: {
      tickvals: rows.map((_, index) => index),
      showticklabels: labelled,
      ticktext: rows.map(label),
      tickfont: { size: 11, color: colour("text") },
      ticklabelstandoff: 8,
      range: [rows.length - 0.5, -0.5],
      showgrid: false,
      zeroline: false,
    },
  };
}

/** Steps start from zero and not from the baseline's total, which would dwarf them. */
function waterfall(rows, unit, width) {
  const total = rows.at(-1);
  let reached = 0;
  const edges = [0, ...rows.slice(0, -1).map((row) => (reached += row.change))];
  const [low, high] = [Math.min(...edges), Math.max(...edges)];
  const room = ((high - low) * (unit === "ms" ? 130 : 220)) / width || 1;
  const falls = rows.some((row) => row.change < 0);
  const trace = {
    type: "waterfall",
    orientation: "h",
    y: rows.map((_, index) => index),
    x: rows.map((row) => row.change),
    measure: rows.map((row) => (row === total ? "total" : "relative")),
    text: rows.map((row) => format.change(row.change, unit)),
    textposition: "outside",
    textfont: { color: colour("text") },
    cliponaxis: false,
    customdata: rows.map((row) => row.id),
    hovertext: rows.map((row) => rowHover(row, unit)),
    hovertemplate: "%{hovertext}<extra></extra>",
    width: 0.6,
    increasing: { marker: { color: colour("bad") } },
    decreasing: { marker: { color: colour("good") } },
    totals: { marker: { color: colour("series-1") } },
    connector: { line: { color: colour("faint"), width: 1 } },
  };
  const xaxis = { title: `change, ${unit}`, range: [low - (falls ? room : 0), high + room] };
  return { traces: [trace], layout: { ...rowLayout(rows, width), xaxis } };
}

function ratios(rows, unit, width, labelled) {
  const reach = (row, end) => (row.interval ? Math.abs(row.interval[end] - row.ratio) : 0);
  // An interval that is over ten times wider than its ratio runs off the chart.
  const ends = rows
    .filter((row) => row.ratio)
    .flatMap(({ ratio, interval }) => [
      ratio,
      ...(interval ?? []).map((end) => Math.min(Math.max(end, ratio / 10), ratio * 10)),
    ])
    .map(Math.log10);
  const [low, high] = [Math.min(-0.05, ...ends), Math.max(0.05, ...ends)];
  const traces = rows.map((row, index) => {
    if (!row.ratio)
      return {
        mode: "text",
        x: [1],
        y: [index],
        text: [` ${row.verdict ?? ""}`],
        textposition: "middle right",
        hoverinfo: "skip",
      };
    const { tone, symbol } = VERDICTS[row.verdict];
    const color = colour(tone);
    return {
      mode: "markers+text",
      x: [row.ratio],
      y: [index],
      text: [format.ratio(row.ratio)],
      textposition: row.interval ? "top center" : "middle right",
      textfont: { color: colour("text"), size: 11 },
      cliponaxis: false,
      marker: { color, symbol, size: 11, line: { color, width: 1.5 } },
      error_x: {
        visible: !!row.interval,
        color,
        array: [reach(row, 1)],
        arrayminus: [reach(row, 0)],
      },
      customdata: [row.id],
      hovertext: [rowHover(row, unit)],
      hoverinfo: "text",
    };
  });
  const span = high - low;
  const xaxis = {
    title: "ratio (log scale)",
    ...logAxis([10 ** low, 10 ** high]),
    range: [low - 0.08 * span, high + 0.2 * span],
    nticks: Math.round(width / 90),
  };
  const unchanged = { type: "line", x0: 1, x1: 1, y0: 0, y1: 1, yref: "paper" };
  const shapes = [{ ...unchanged, line: { color: colour("faint"), width: 1 } }];
  return { traces, layout: { ...rowLayout(rows, width, labelled), xaxis, shapes } };
}
