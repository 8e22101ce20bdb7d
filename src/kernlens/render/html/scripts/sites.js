// The table of kernels or functions, each with its commands.

function showSites(profile) {
  const root = find("#sites");
  const title = profile.noun === "kernel" ? "Kernels" : "Functions";
  find("h2", root).textContent = find('nav a[href="#sites"]').textContent = title;
  find("#site-table > .note").textContent = profile.left_out ?? "";
  const largest = Math.abs(profile.sites[0]?.values[0]);
  const columns = profile.columns.map(({ style, ...column }, index) => ({
    ...column,
    kind: index < 2 ? "number" : "number.minor",
    value: (site) => site.values[index],
    cell: (site) => [
      style === "percent" && index === 1 && bar(Math.abs(site.values[0]) / largest, profile.series),
      format[style](site.values[index]),
    ],
  }));
  columns[1].kind += ".share";
  const rows = profile.sites.map((site) => ({
    ...site,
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
      show(profile, site.id);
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
    site.commands.map(commandBox),
    site.calls && jump("Show its calls", "#calls", showCalls),
    profile.source?.functions.some(({ id }) => id === site.id) &&
      jump("Show its source", "#source", showSource),
  ];
}

const commandBox = ({ name, text, notes }) =>
  make(
    "div.command",
    {},
    make(
      "div.heading",
      {},
      make("span", {}, name),
      text && copyButton(text, `the ${name} command`),
    ),
    text && make("pre", {}, text),
    notes.map((note) => make("p.note", {}, note)),
  );
