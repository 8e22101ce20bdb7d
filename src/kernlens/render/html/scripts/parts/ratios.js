// Ratios with their intervals, one to a row, on a shared logarithmic scale.

const VERDICTS = {
  worse: { mark: "▲", tone: "bad" },
  better: { mark: "▼", tone: "good" },
  same: { mark: "=", tone: "dim" },
  inconclusive: { mark: "?", tone: "warn" },
  added: { mark: "+", tone: "bad" },
  removed: { mark: "−", tone: "good" },
};

function verdictBadge({ verdict }) {
  const { mark, tone } = VERDICTS[verdict];
  return make(
    `span.badge.${tone}`,
    {},
    make("span", { "aria-hidden": true }, `${mark} `),
    make("span.word", {}, verdict),
  );
}

/** An element that runs between two places of a track, in percent. */
const stretch = (spec, from, to, ...children) =>
  make(spec, { style: `left:${Math.min(from, to)}%;width:${Math.abs(to - from)}%` }, children);

const trackAxis = (along, ticks, title) =>
  make(
    "span.axis",
    { "aria-hidden": true },
    make(
      "span.track",
      {},
      ticks.map((tick) => make("span.tick", { style: `left:${along.at(tick)}%` }, tickText(tick))),
    ),
    title,
  );

const trackGrid = (along, ticks, origin) =>
  [...new Set([...ticks, origin])].map((tick) =>
    make(tick === origin ? "span.rule.origin" : "span.rule", { style: `left:${along.at(tick)}%` }),
  );

/** Rows are {ratio, interval, verdict}. Returns the axis, and a function that draws one row. */
function ratioTracks(rows, title = "ratio (log scale)") {
  // An interval that is over ten times wider than its ratio runs off the track.
  const ends = ({ ratio, interval }) =>
    (interval ?? [ratio, ratio]).map((end) => clamp(end ?? Infinity, ratio / 10, ratio * 10));
  const runsOff = (row, end) => (ends(row)[end] === row.interval[end] ? "" : `runs-off-${end}`);
  const values = rows.filter(({ ratio }) => ratio > 0).flatMap(ends);
  const along = scale(rangeOf([0.95, 1.05, ...values], true), [0, 100], true);
  const ticks = along.ticks(4);
  const track = (row) => {
    const grid = trackGrid(along, ticks, 1);
    if (!(row.ratio > 0)) return make("span.track", {}, grid);
    return make(
      `span.track.${VERDICTS[row.verdict]?.tone ?? "dim"}`,
      {},
      grid,
      row.interval &&
        stretch(`span.interval.${runsOff(row, 0)}.${runsOff(row, 1)}`, ...ends(row).map(along.at)),
      make(`span.dot.${Object.hasOwn(VERDICTS, row.verdict) ? row.verdict : "inconclusive"}`, {
        style: `left:${along.at(row.ratio)}%`,
      }),
    );
  };
  return { axis: trackAxis(along, ticks, title), track };
}
