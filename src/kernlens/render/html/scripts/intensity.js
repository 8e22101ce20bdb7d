// Achieved GFLOP/s against arithmetic intensity. A log doesn't tell the machine's roof.

function showIntensity(profile) {
  const peers = report.profiles.filter(
    (other) =>
      other.peer_group === profile.peer_group && other.sites.some((site) => site.intensity),
  );
  if (!offer("intensity", peers.length)) return;
  const figure = () => {
    const largest = Math.max(
      ...peers.map((peer) => peer.sites.find((site) => site.intensity).values[0]),
    );
    const traces = peers.map((peer) => {
      const sites = peer.sites.filter((site) => site.intensity);
      const hover = ({ name, id, about, values, intensity: [perByte, gflops] }) =>
        chartText(
          `${name} ${id}`,
          shorten(about, 70),
          `${format.amount(gflops)} GFLOP/s at ${format.amount(perByte)} FLOP/byte, ${format.amount(values[0])} ms`,
        );
      return {
        name: chartText(peer.label),
        mode: "markers",
        x: sites.map((site) => site.intensity[0]),
        y: sites.map((site) => site.intensity[1]),
        customdata: sites.map((site) => [site.id, report.profiles.indexOf(peer)]),
        hovertext: sites.map(hover),
        hoverinfo: "text",
        marker: {
          ...seriesMarker(peer.series),
          size: sites.map((site) => Math.max(6, 28 * Math.sqrt(site.values[0] / largest))),
          opacity: 0.75,
          line: { color: colour("card"), width: 1 },
        },
      };
    });
    // A tight axis would make a gap of 10% look like "far below".
    const rates = traces.flatMap(({ y }) => y);
    const high = Math.max(...rates);
    const low = Math.min(...rates, high / 4);
    const margin = (high / low) ** 0.08;
    const layout = {
      height: 400,
      showlegend: peers.length > 1,
      legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", itemsizing: "constant" },
      xaxis: { title: "FLOP per byte (log scale)", ...logAxis(traces.flatMap(({ x }) => x)) },
      yaxis: {
        title: "GFLOP/s (log scale)",
        ...logAxis([low, high]),
        range: [low / margin, high * margin].map(Math.log10),
      },
    };
    return { traces, layout };
  };
  chart(find("#intensity .chart"), figure, ([id, at]) => openSite(id, report.profiles[at]));
}
