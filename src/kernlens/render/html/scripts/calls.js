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
  choice.value = id ?? (sites.find((site) => site.calls.count > 1) ?? sites[0]).id;

  const update = () => {
    const shown = withMatches(profile, choice.value);
    const stamped = shown.every(({ site }) => site.calls.at);
    byTime.closest("label").hidden = !stamped;
    fill(
      find("#calls .note"),
      shown.map((series) => make("span", {}, callsInWords(series))),
    );
    chart(find("#calls .chart"), () =>
      callsFigure(shown, logarithmic.checked, stamped && byTime.checked),
    );
  };
  choice.onchange = logarithmic.onchange = byTime.onchange = update;
  update();
}

function withMatches(profile, id) {
  const wanted = report.profiles.map(
    (other) => new Set(other.peer_group === profile.peer_group ? [id] : []),
  );
  // One candidate's match in another is found by way of the baseline.
  for (const side of [1, 0]) {
    for (const { baseline, candidate, rows } of report.comparisons) {
      const [from, to] = side ? [candidate, baseline] : [baseline, candidate];
      const row = rows.find(({ ids }) => ids[side].some((known) => wanted[from].has(known)));
      row?.ids[1 - side].forEach((match) => wanted[to].add(match));
    }
  }
  return report.profiles.flatMap((other, index) => {
    const found = other.sites.filter((site) => site.calls && wanted[index].has(site.id));
    const site = found.find((site) => site.id === id) ?? found[0];
    return site ? [{ profile: other, site }] : [];
  });
}

function callsInWords({ profile, site: { id, calls } }) {
  const [first, median, slowest] = [calls.first, calls.median, Math.max(...calls.ms)].map(
    format.amount,
  );
  const runs = calls.runs > 1 ? ` in ${calls.runs} launches or processes` : "";
  const thinned = `The ${format.count(calls.ms.length)} drawn are the fastest and slowest of each stretch.`;
  return (
    `${profile.label}, ${id}: ${format.counted(calls.count, "call")}${runs}; first ${first} ms, ` +
    `median ${median} ms (dotted), slowest ${slowest} ms. ${calls.ms.length < calls.count ? thinned : ""}`
  );
}

function callsFigure(shown, logarithmic, byTime) {
  const traces = shown.map(({ profile, site: { calls } }) => {
    const few = calls.count <= 100;
    const thinned = calls.ms.length < calls.count;
    const marker = seriesMarker(profile.series);
    return {
      name: chartText(profile.label),
      // Extremes alone would look like two speeds, so a line fills the range between them.
      mode: thinned || (few && calls.runs === 1) ? "lines+markers" : "markers",
      x: byTime ? calls.at : calls.number,
      y: calls.ms,
      customdata: calls.number,
      hovertemplate: "call %{customdata:,}: %{y:.4~r} ms<extra></extra>",
      cliponaxis: !few,
      line: { color: marker.color, width: thinned ? 0.6 : 1 },
      marker: { ...marker, size: few ? 8 : thinned ? 4 : 5, opacity: few ? 1 : 0.75 },
    };
  });
  const shapes = shown.map(({ profile, site: { calls } }) => ({
    type: "line",
    xref: "paper",
    x0: 0,
    x1: 1,
    y0: calls.median,
    y1: calls.median,
    line: { color: seriesMarker(profile.series).color, width: 1, dash: "dot" },
  }));
  const last = Math.max(...shown.map(({ site }) => site.calls.number.at(-1)));
  const counting = { title: "call", dtick: last < 12 ? 1 : undefined };
  const layout = {
    shapes,
    showlegend: shown.length > 1,
    xaxis: {
      ...(byTime ? { title: "ms since the first call in the log" } : counting),
      showgrid: false,
      zeroline: false,
    },
    yaxis: {
      title: "ms",
      rangemode: "tozero",
      ...(logarithmic && logAxis(traces.flatMap(({ y }) => y))),
    },
  };
  return { traces, layout };
}
