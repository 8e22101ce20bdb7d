// Each remedy's speed-up with its interval, beside its row in the table.

function showTuning() {
  if (!report.trials?.length) return;
  const { axis, track } = ratioTracks(report.trials, "speed-up (log scale)");
  const [head, ...rows] = find("#tuning table").rows;
  head.append(make("th.extent", { scope: "col" }, axis));
  rows.forEach((row, at) => row.append(make("td.extent", {}, track(report.trials[at]))));
}
