// The time of each step of the program's loop, with the warm-up told apart.

function showSteps() {
  const stepped = report.profiles.filter(({ steps }) => steps);
  const root = find("#steps");
  if (!offer("steps", stepped.length)) return;
  const [logarithmic, withWarmup] = [find("#steps-log"), find("#steps-warmup")];
  const points = stepped.flatMap(({ steps }) => steps.points);
  const slowest = (warm) => most(points.filter((p) => p[2] === warm).map(([, ms]) => ms));
  // A first step that compiles can be a thousand times the others, and would flatten them.
  withWarmup.checked = slowest(true) < 5 * slowest(false) || points.every(([, , warm]) => warm);
  withWarmup.closest("label").hidden = !points.some(([, , warm]) => warm);
  fill(
    find(".note", root),
    stepped.map(({ label, steps }) => make("span", {}, `${label}: ${steps.words}`)),
  );

  const series = ({ label, series, steps }) => ({
    name: label,
    series,
    joined: steps.launches === 1,
    points: steps.points
      .filter(([, , warm]) => withWarmup.checked || !warm)
      .map(([number, ms, warm]) => ({
        x: number,
        y: ms,
        radius: steps.points.length > 100 ? 2.4 : 4,
        hollow: warm,
        lines: () => [
          label,
          `step ${format.count(number)}: ${format.amount(ms)} ms${warm ? ", warm-up" : ""}`,
        ],
      })),
    guides: levelAt(steps.median),
  });
  logarithmic.onchange = withWarmup.onchange = () =>
    plot(find(".chart", root), {
      height: 260,
      x: { title: "step", whole: true },
      y: { title: "ms", log: logarithmic.checked, holds: [0] },
      series: stepped.map(series),
    });
  logarithmic.onchange();
}
