// The table of kernels or functions, each with its commands.

function showSites(profile) {
  offer("sites", true);
  const root = find("#sites");
  const title = profile.noun === "kernel" ? "Kernels" : "Functions";
  find("h2", root).textContent = find('nav a[href="#sites"]').textContent = title;
  find("#site-table > .note").textContent = profile.left_out ?? "";
  const largest = most(profile.sites.map((site) => Math.abs(site.values[0])));
  const columns = profile.columns.map(({ style, ...column }, index) => ({
    ...column,
    kind: index < 2 ? "number" : "number.minor",
    value: (site) => site.values[index],
    write: (value, site) => [
      index === 1 && site && bar(Math.abs(site.values[0]) / largest, profile.series),
      format[style](value),
    ],
  }));
  columns[1].kind += ".share";
  const rows = profile.sites.map((site) => ({
    ...site,
    key: site.id,
    text: [site.name, site.how, site.about, ...site.facts.map(([, value]) => value)].join(" "),
  }));
  return dataTable(find("#site-table"), {
    rows,
    noun: profile.noun,
    columns: [nameColumn(profile.noun), ...columns.filter(({ listed }) => listed)],
    sortBy: 1,
    more: (site) => siteDetails(profile, site),
  });
}

function siteDetails(profile, site) {
  const figures = (inTable) =>
    factList(
      profile.columns.flatMap(({ title, style, listed }, index) =>
        listed === inTable && site.values[index] != null
          ? [[title, format[style](site.values[index])]]
          : [],
      ),
    );
  const jump = (label, section, show) => {
    const onclick = () => {
      selectProfile(profile);
      show();
      find(section).scrollIntoView();
      find(`${section} select`).focus({ preventScroll: true });
    };
    return make("button.small", { onclick }, label);
  };
  return [
    make(
      "div.facts",
      {},
      factList(site.facts),
      make("div.figures", {}, figures(true)),
      figures(false),
    ),
    site.askers.length > 0 && askers(profile, site.askers),
    site.commands.map(commandBox),
    site.calls && jump("Show its calls", "#calls", () => showCalls(profile, site.id)),
    profile.source?.functions.some(({ id }) => id === site.id) &&
      jump("Show its source", "#source", () => showSource(profile, { id: site.id })),
  ];
}

/** Who asked for a kernel: [layer or host op, line, ms], costliest first. */
const askers = (profile, rows) =>
  make(
    "div.askers",
    {},
    make("h4", {}, "Asked for by"),
    rows.map(([name, line, ms]) =>
      make(
        "p",
        {},
        make("span.number", {}, `${format.amount(ms)} ms`),
        make("span", {}, name, " ", line && sourceLink(profile, line)),
      ),
    ),
  );
