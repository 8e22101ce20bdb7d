// Two inputs: the largest changes in a waterfall, and every row in a table.

function showDifference(wanted) {
  const root = find("#difference");
  const pair = find("select", root).selectedIndex;
  const groupings = report.comparisons.filter((other) => other.pair === pair);
  const comparison = groupings.find(({ noun }) => noun === wanted) ?? groupings[0];
  const { unit, noun } = comparison;
  find("select", root).onchange = () => showDifference(noun);
  choices(
    find(".switch", root),
    groupings.map((other) => `By ${other.noun}`),
    groupings.indexOf(comparison),
    (index) => showDifference(groupings[index].noun),
  );
  find("#waterfall-note").textContent = comparison.replicated
    ? "The bars add up to the total. Lines are 95% confidence intervals over the launches."
    : "The bars add up to the total. One launch a side gives no intervals: noise alone can move the ratios.";
  find("#changes > .note").textContent = comparison.left_out ?? "";

  const sides = [comparison.baseline, comparison.candidate].map((at) => report.profiles[at]);
  const labels = sides.map(({ label }) => label);
  const titles = labels.some(({ length }) => length > 16) ? ["baseline", "candidate"] : labels;
  const amount = (side, index) => ({
    title: titles[index],
    help: sides[index].label,
    kind: "number.minor",
    spare: true,
    adds: true,
    value: (row) => row[side],
    write: (value) => format.cost(value, unit),
  });
  const rows = comparison.rows.map((row) => ({
    ...row,
    key: row.id || `${row.name} ${row.about}`,
    variant: row.how,
    how: row.changes.length ? row.changes.join("; ") : row.how,
    text: [row.name, row.how, row.about, row.verdict, ...row.changes].join(" "),
  }));
  const table = dataTable(find("#changes"), {
    rows,
    noun,
    sortBy: 3,
    columns: [
      nameColumn(noun),
      ...["baseline", "candidate"].map(amount),
      {
        title: `change, ${unit}`,
        help: "Sorted by size, whether a loss or a gain",
        kind: "number",
        adds: true,
        value: (row) => row.change,
        rank: Math.abs,
        write: (value) => format.change(value, unit),
      },
      {
        title: "ratio",
        kind: "number.minor",
        value: (row) => row.ratio,
        write: (value, row) => [
          format.ratio(value),
          row.interval && make("span.about", {}, row.interval_text),
        ],
      },
      {
        title: "verdict",
        kind: "judged",
        value: (row) => row.verdict,
        write: (_, row) => verdictBadge(row),
      },
    ],
    more: (row) => changeDetails(row, sides, unit),
  });
  fill(
    find("#waterfall"),
    waterfall({ ...comparison, rows }, (row) => table.open(row.key)),
  );
}

function changeDetails(row, sides, unit) {
  const amounts = [row.baseline, row.candidate].map((value, side) => [
    sides[side].label,
    `${format.cost(value, unit)} ${unit}`,
  ]);
  const ratio = [format.ratio(row.ratio), row.interval && `(${row.interval_text})`].join(" ");
  const side = (profile, index) =>
    profile.sites
      .filter((site) => row.ids[index].includes(site.id))
      .map((site) =>
        make(
          "div.side",
          {},
          make("h4", {}, `${profile.label}: ${site.name} `, make("span.id", {}, site.id)),
          siteDetails(profile, site),
        ),
      );
  return [
    row.line && make("p", {}, "Most of the change is at ", sourceLink(sides[1], row.line), "."),
    make("div.facts", {}, make("div.figures", {}, factList([...amounts, ["ratio", ratio]]))),
    make(
      "ul.changed",
      {},
      row.changes.map((change) => make("li", {}, change)),
    ),
    sides.map(side),
  ];
}
