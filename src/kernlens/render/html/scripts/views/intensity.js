// Achieved GFLOP/s against arithmetic intensity, under the machine's roof if that is known.

function showIntensity(profile) {
  const rated = (peer) => peer.sites.filter((site) => site.intensity);
  const peers = report.profiles.filter((other) => isPeer(other, profile) && rated(other).length);
  if (!offer("intensity", peers.length)) return;
  const sites = peers.flatMap(rated);
  const largest = most(sites.map((site) => site.values[0]));
  // Inputs that ran alike share a roof, which is drawn once.
  const roofs = new Map(peers.flatMap((peer) => peer.roofs.map((roof) => [roof.text, roof])));
  find("#roof-note").hidden = !roofs.size;

  const point = (peer, { name, id, about, values, intensity: [perByte, gflops, ofPeak] }) => ({
    x: perByte,
    y: gflops,
    radius: Math.max(3, 14 * Math.sqrt(values[0] / largest)),
    pick: () => openSite(id, peer),
    lines: () => [
      `${name} ${id}`,
      about,
      `${format.amount(gflops)} GFLOP/s at ${format.amount(perByte)} FLOP/byte, ${format.amount(values[0])} ms`,
      ofPeak && `${format.percent(ofPeak)} of peak`,
    ],
  });
  const guide = ({ text, gflop_per_s, gb_per_s }) => ({
    text,
    path: ([low, high]) =>
      [low, clamp(gflop_per_s / gb_per_s, low, high), high].map((perByte) => [
        perByte,
        Math.min(gflop_per_s, perByte * gb_per_s),
      ]),
  });
  const series = peers.map((peer) => ({
    name: peer.label,
    series: peer.series,
    points: rated(peer).map((site) => point(peer, site)),
    guides: peer.roofs.filter((roof) => roofs.get(roof.text) === roof).map(guide),
  }));
  const ceilings = [...roofs.values()].map((roof) => 1.2 * roof.gflop_per_s);
  const fastest = most(sites.map((site) => site.intensity[1]));
  plot(find("#intensity .chart"), {
    height: 400,
    x: { title: "FLOP per byte (log scale)", log: true },
    // A tight axis would make a gap of 10% look like "far below".
    y: {
      title: "GFLOP/s (log scale)",
      log: true,
      holds: [fastest / 4, fastest * 1.1, ...ceilings],
    },
    series,
  });
}
