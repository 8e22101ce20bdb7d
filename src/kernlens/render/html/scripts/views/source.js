// Source with the cost beside each line, under a list of the hottest lines of all functions.

const HOTTEST_LINES = 5;
const sourcePlace = { id: null, unit: null };

/** `wanted` may name a function's `id`, and a `file` and line `number` in it. */
function showSource(profile, wanted = {}) {
  if (!offer("source", profile.source)) return;
  const { metrics, functions } = profile.source;
  const root = find("#source");
  const heat = Math.max(
    metrics.findIndex(({ unit }) => unit === sourcePlace.unit),
    0,
  );
  const { unit, total } = metrics[heat];
  const ranked = linesOf(profile)
    .filter(({ costs }) => costs[heat] > 0)
    .sort((a, b) => b.costs[heat] - a.costs[heat]);
  const readable = ranked.find(({ file }) => file.found) ?? ranked[0];
  const id = wanted.id ?? sourcePlace.id;
  const entry = functions.find((entry) => entry.id === id) ?? readable?.entry ?? functions[0];
  const own = ranked.filter((line) => line.entry === entry);
  const asked = ({ file, number }) => file.name === wanted.file && number === wanted.number;
  const marked = own.find(asked) ?? own[0];
  sourcePlace.id = entry.id;

  choices(
    find(".heat", root),
    metrics.map((metric) => metric.unit),
    heat,
    (index) => {
      Object.assign(sourcePlace, { id: null, unit: metrics[index].unit });
      showSource(profile);
    },
  );
  find("#source-overlap").textContent = profile.source.note;
  const lead = (line, index) => {
    const onclick = () => {
      showSource(profile, placeOfLine(line));
      find(".hot-lines", root).children[index].focus({ preventScroll: true });
    };
    return make(
      "button.hot-line",
      { onclick, "aria-current": line === marked },
      make("span.number", {}, format.percent(line.costs[heat] / total)),
      make("span.id", {}, lineName(line)),
      make(
        "code",
        {},
        line.code
          .map(([text]) => text)
          .join("")
          .trim() || (line.file.name.endsWith(line.entry.name) ? "" : line.entry.name),
      ),
    );
  };
  find("h3", root).textContent = `The hottest lines${unit === "ms" ? "" : ` by ${unit}`}`;
  fill(find(".hot-lines", root), ranked.slice(0, HOTTEST_LINES).map(lead));

  const choice = find("select", root);
  const listed = functions.toSorted((a, b) => b.costs[heat] - a.costs[heat]);
  const names = shortenApart(
    listed.map(({ name }) => name),
    80,
  );
  const option = ({ id, costs }, at) =>
    make("option", { value: id }, `${format.percent(costs[heat] / total || 0)}  ${names[at]}`);
  fill(choice, listed.map(option)).value = entry.id;
  choice.onchange = () => showSource(profile, { id: choice.value });

  const totals = metrics.map(
    ({ unit, help }, at) =>
      `${format.cost(entry.costs[at], unit)} ${unit}${help ? ` (${help})` : ""}`,
  );
  const main = metrics[0].unit;
  const rest = entry.unplaced ? ` On no line: ${format.cost(entry.unplaced, main)} ${main}.` : "";
  find("#source-note").textContent = `${totals.join(", ")}. Shares are of the whole input.${rest}`;
  const columns = metrics
    .map((metric, index) => ({ ...metric, index, heats: index === heat }))
    .filter(({ index, heats }) => heats || entry.costs[index]);
  fill(
    find(".files", root),
    entry.files.map((file) => listing(file, columns, own[0]?.costs[heat], marked)),
  );
  for (const box of root.querySelectorAll(".listing")) {
    box.scrollTop = (find(".hottest", box)?.offsetTop ?? 0) - box.clientHeight / 2;
  }
}

const linesOf = (profile) =>
  (profile.sourceLines ??= (profile.source?.functions ?? []).flatMap((entry) =>
    entry.files.flatMap((file) =>
      file.lines.map(([number, costs, code]) => ({ entry, file, number, costs, code })),
    ),
  ));
const lineName = ({ file, number }) => `${file.name.split(/[/\\]/).at(-1)}:${number}`;
const placeOfLine = ({ entry, file, number }) => ({ id: entry.id, file: file.name, number });

/** Returns `infer.py:42` as a button that leads to the line, if just one listed line is that. */
function sourceLink(profile, name) {
  profile.linesByName ??= Map.groupBy(linesOf(profile), lineName);
  const lines = (profile.linesByName.get(name) ?? []).filter(({ costs }) => costs[0]);
  if (lines.length !== 1) return make("span.id", {}, name);
  const onclick = () => {
    selectProfile(profile);
    showSource(profile, placeOfLine(lines[0]));
    find("#source").scrollIntoView();
    find("#source .listing:has(.hottest)").focus({ preventScroll: true });
  };
  return make("button.id", { onclick }, name);
}

function listing(file, columns, hottest, marked) {
  const { name, note, found, left_out, lines } = file;
  const heat = columns.find(({ heats }) => heats).index;
  const kind = (heats) => (heats ? "number" : "number.minor");
  const titles = columns.map(({ unit, help, heats }) => [
    make(`th.${kind(heats)}`, { title: help }, unit),
    make(`th.edge.part.${kind(heats)}`, {}, "share"),
  ]);
  const rows = lines.map(([number, costs, code], at) => {
    const figures = columns.map(({ unit, total, index, heats }) => [
      make(`td.${kind(heats)}`, {}, costs[index] && format.cost(costs[index], unit)),
      make(
        `td.edge.part.dim.${kind(heats)}`,
        {},
        costs[index] && format.percent(costs[index] / total),
      ),
    ]);
    const text = code.map(([text, style]) => make(`span.token-${style}`, {}, text));
    const row = make(
      "tr",
      { style: `--heat-level:${Math.max(costs[heat] / hottest || 0, 0)}` },
      figures,
      make("td.number.line", {}, `${number}`),
      make("td.code", {}, text),
    );
    row.classList.toggle("hottest", file === marked?.file && number === marked.number);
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
