// Two inputs: every changed row in a table, under the charts of difference-charts.js.

const CHARTED_ROWS = 10;
const VERDICTS = {
  worse: { mark: "▲", tone: "bad", symbol: "triangle-right" },
  better: { mark: "▼", tone: "good", symbol: "triangle-left" },
  same: { mark: "=", tone: "dim", symbol: "circle" },
  inconclusive: { mark: "?", tone: "warn", symbol: "circle-open" },
  added: { mark: "+", tone: "bad" },
  removed: { mark: "−", tone: "good" },
};

function showDifference(comparison) {
  const { unit, rows } = comparison;
  const [baseline, candidate] = [comparison.baseline, comparison.candidate].map(
    (at) => report.profiles[at],
  );
  const pick = (id) => id && openRow(id);
  find("#ratios-note").textContent = comparison.replicated
    ? "Lines are 95% confidence intervals over the launches."
    : "One launch a side gives no intervals: noise alone can move these.";
  find("#changes > .note").textContent = comparison.left_out ?? "";

  const number = (title, kind, value, write) => ({
    title,
    kind,
    value,
    cell: (row) => write(value(row), row),
  });
  const cost = (value) => format.cost(value, unit);
  const openRow = dataTable(find("#changes"), {
    rows: rows.map((row) => ({
      ...row,
      how: row.changes.length ? shorten(row.changes.join("; "), 64) : row.how,
      text: [row.name, row.how, row.about, row.verdict, ...row.changes].join(" "),
    })),
    noun: comparison.noun,
    sortBy: 3,
    columns: [
      nameColumn(comparison.noun),
      number(shorten(baseline.label, 16), "number.minor", (row) => row.baseline, cost),
      number(shorten(candidate.label, 16), "number.minor", (row) => row.candidate, cost),
      number(
        `change, ${unit}`,
        "number",
        (row) => row.change,
        (value) => format.change(value, unit),
      ),
      number(
        "ratio",
        "number.minor",
        (row) => row.ratio,
        (value, row) => [
          format.ratio(value),
          row.interval && make("span.about", {}, row.interval_text),
        ],
      ),
      { title: "verdict", kind: "judged", value: (row) => row.verdict, cell: verdictBadge },
    ],
    more: (row) => [
      make(
        "ul.changed",
        {},
        row.changes.map((change) => make("li", {}, change)),
      ),
      [baseline, candidate].map((profile, side) =>
        profile.sites
          .filter((site) => row.ids[side].includes(site.id))
          .map((site) =>
            make(
              "div.side",
              {},
              make("h4", {}, `${profile.label}: ${site.id}`),
              siteDetails(profile, site),
            ),
          ),
      ),
    ],
  });

  const steps = chartedRows(comparison);
  const [left, right] = [find("#waterfall"), find("#ratios")];
  // With its room kept, a chart that comes late doesn't push the table from under the pointer.
  left.style.minHeight = right.style.minHeight = `${rowsHeight(steps)}px`;
  chart(left, (width) => waterfall(steps, unit, width), pick);
  chart(right, (width) => ratios(steps, unit, width, left.offsetLeft === right.offsetLeft), pick);
}

/** Returns the largest changes, the rest in one, and last their total. */
function chartedRows({ rows, total, row_count }) {
  const largest = rows.slice(0, CHARTED_ROWS).sort((a, b) => b.change - a.change);
  const change = largest.reduce((left, row) => left - row.change, total.change);
  const others = row_count - largest.length;
  return [
    ...largest,
    ...(others ? [{ name: format.counted(others, "other"), change }] : []),
    total,
  ];
}

function verdictBadge({ verdict }) {
  const { mark, tone } = VERDICTS[verdict];
  return make(
    `span.badge.${tone}`,
    {},
    make("span", { "aria-hidden": true }, `${mark} `),
    make("span.word", {}, verdict),
  );
}
