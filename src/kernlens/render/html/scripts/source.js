// A function's source, with the cost beside each line.

function showSource(profile, id) {
  if (!offer("source", profile.source)) return;
  const { metrics, functions } = profile.source;
  const [main] = metrics;
  const choice = find("#source select");
  const label = ({ name, costs }) =>
    `${format.percent(costs[0] / main.total)}  ${shorten(name, 80)}`;
  fill(
    choice,
    functions.map((entry) => make("option", {}, label(entry))),
  );
  const readable = (entry) => entry.files[0].found;
  choice.selectedIndex = Math.max(
    functions.findIndex(id ? (entry) => entry.id === id : readable),
    0,
  );

  choice.onchange = () => {
    const { costs, unplaced, files } = functions[choice.selectedIndex];
    const totals = metrics.map(
      ({ unit, help }, index) =>
        `${format.cost(costs[index], unit)} ${unit}${help ? ` (${help})` : ""}`,
    );
    const rest = unplaced ? ` On no line: ${format.cost(unplaced, main.unit)} ${main.unit}.` : "";
    find("#source > .note").textContent =
      `${totals.join(", ")}. Shares are of the whole run.${rest}`;
    const hottest = Math.max(...files.flatMap(({ lines }) => lines.map(([, costs]) => costs[0])));
    const columns = metrics
      .map((metric, index) => ({ ...metric, index }))
      .filter(({ index }) => !index || costs[index]);
    fill(
      find("#source .files"),
      files.map((file) => listing(file, columns, hottest)),
    );
    for (const box of document.querySelectorAll(".listing")) {
      box.scrollTop = (find(".hottest", box)?.offsetTop ?? 0) - box.clientHeight / 2;
    }
  };
  choice.onchange();
}

function listing({ name, note, found, left_out, lines }, columns, hottest) {
  const kind = (index) => (index ? "number.minor" : "number");
  const titles = columns.map(({ unit, help, index }) =>
    make(`th.edge.${kind(index)}`, { colspan: 2, title: help }, unit),
  );
  const rows = lines.map(([number, costs, code], at) => {
    const figures = columns.map(({ unit, total, index }) => [
      make(`td.${kind(index)}`, {}, costs[index] && format.cost(costs[index], unit)),
      make(`td.edge.dim.${kind(index)}`, {}, costs[index] && format.percent(costs[index] / total)),
    ]);
    const text = code.map(([text, style]) => make(`span.token-${style}`, {}, text));
    const row = make(
      "tr",
      { style: `--heat-level:${costs[0] / hottest || 0}` },
      figures,
      make("td.number.line", {}, `${number}`),
      make("td.code", {}, text),
    );
    row.classList.toggle("hottest", costs[0] === hottest);
    row.classList.toggle("after-gap", found && at > 0 && number > lines[at - 1][0] + 1);
    return row;
  });
  const head = make("tr", {}, titles, make("th.number", {}, "line"), make("th", {}, name));
  return [
    note && make("p.warn", {}, note),
    make(
      "div.scroll.listing",
      { tabindex: 0 },
      make("table", {}, make("thead", {}, head), make("tbody", {}, rows)),
    ),
    left_out && make("p.note", {}, `${format.counted(left_out, "cheaper line")} left out.`),
  ];
}
