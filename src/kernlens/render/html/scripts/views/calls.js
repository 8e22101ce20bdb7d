// One kernel's calls in order, beside those of its match in the other inputs.

function showCalls(profile, id) {
  const sites = profile.sites.filter((site) => site.calls);
  if (!offer("calls", sites.length)) return;
  const [choice, logarithmic, byTime] = ["select", "#calls-log", "#calls-time"].map((s) =>
    find(s, find("#calls")),
  );
  const option = (site) =>
    make(
      "option",
      { value: site.id },
      shorten([site.id, site.name, site.about, site.how].join(" "), 110),
    );
  fill(choice, sites.map(option));
  const wanted = sites.find((site) => site.id === (id ?? choice.dataset.kept));
  choice.value = (wanted ?? sites.find((site) => site.calls.count > 1) ?? sites[0]).id;

  const update = () => {
    const shown = matchesOf(profile, choice.value).filter(({ site }) => site.calls);
    const stamped = shown.every(({ site }) => site.calls.at);
    const timed = stamped && byTime.checked;
    byTime.closest("label").hidden = !stamped;
    fill(
      find("#calls-note"),
      shown.map((series) => make("span", {}, callsInWords(series))),
    );
    plot(find("#calls .chart"), {
      x: timed ? { title: "ms since the first call in the log" } : { title: "call", whole: true },
      y: { title: "ms", log: logarithmic.checked, holds: [0] },
      series: shown.map((series) => callSeries(series, timed)),
    });
  };
  choice.onchange = logarithmic.onchange = byTime.onchange = update;
  update();
}

function callsInWords({ profile, site: { id, calls } }) {
  const [first, median, slowest] = [calls.first, calls.median, most(calls.ms)].map(format.amount);
  const runs = calls.runs > 1 ? ` in ${calls.runs} launches or processes` : "";
  const thinned = `The ${format.count(calls.ms.length)} drawn are the fastest and slowest of each stretch.`;
  return (
    `${profile.label}, ${id}: ${format.counted(calls.count, "call")}${runs}; first ${first} ms, ` +
    `median ${median} ms (dashed), slowest ${slowest} ms. ${calls.ms.length < calls.count ? thinned : ""}`
  );
}

function callSeries({ profile, site: { calls } }, timed) {
  const few = calls.count <= 100;
  const thinned = calls.ms.length < calls.count;
  return {
    name: profile.label,
    series: profile.series,
    // Extremes alone would look like two speeds, so a line fills the range between them.
    joined: thinned || (few && calls.runs === 1),
    points: calls.ms.map((ms, at) => ({
      x: (timed ? calls.at : calls.number)[at],
      y: ms,
      radius: few ? 4 : 2.2,
      lines: () => [
        profile.label,
        `call ${format.count(calls.number[at])}: ${format.amount(ms)} ms`,
      ],
    })),
    guides: levelAt(calls.median),
  };
}

const levelAt = (y) => (y > 0 ? [{ path: (range) => range.map((x) => [x, y]) }] : []);
