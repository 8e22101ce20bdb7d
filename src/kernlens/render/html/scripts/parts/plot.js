// Points against two axes, in SVG. Drag to zoom; the legend hides and shows a series.

const MARKERS = [
  (r) => `m${-r} 0a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`,
  (r) =>
    `m0 ${-1.25 * r}l${1.25 * r} ${1.25 * r} ${-1.25 * r} ${1.25 * r} ${-1.25 * r} ${-1.25 * r}z`,
  (r) => `m${-0.9 * r} ${-0.9 * r}h${1.8 * r}v${1.8 * r}h${-1.8 * r}z`,
  (r) => `m0 ${-1.3 * r}l${1.2 * r} ${2.1 * r}h${-2.4 * r}z`,
];
// The second input, the usual candidate, has circles. Colours come round again before markers do.
const marker = (series, x, y, radius) =>
  `M${x.toFixed(1)} ${y.toFixed(1)}${MARKERS[(series + 3 + (series >> 2)) % 4](radius)}`;
const POINTER_REACH = 24;

/**
 * An axis is {title, log, whole, holds}: `whole` marks integers only, and its range `holds` those
 * values too. A series is {name, series, joined, points, guides}. A point is {x, y, radius, hollow,
 * lines(), pick()}, and a guide is {path(xRange), text}: a dashed line through [x, y] pairs.
 */
function plot(element, { x, y, series, height = 320 }) {
  const hidden = new Set();
  let zoomed = null;

  const zoom = (ranges) => {
    zoomed = ranges;
    draw();
  };

  function legend(one, index) {
    const onclick = () => {
      if (!hidden.delete(one)) hidden.add(one);
      draw();
      element.querySelectorAll(".legend button")[index].focus({ preventScroll: true });
    };
    const symbol = shape("path.point", { d: marker(one.series, 7, 7, 4.5) });
    const key = shape(`svg.series-${one.series % 4}`, { width: 14, height: 14 }, symbol);
    return make("button", { onclick, "aria-pressed": !hidden.has(one) }, key, one.name);
  }

  function draw() {
    const width = element.clientWidth;
    if (!width) return;
    const drawable = (point) => (!x.log || point.x > 0) && (!y.log || point.y > 0);
    const shown = series
      .filter((one) => !hidden.has(one))
      .map((one) => ({ ...one, points: one.points.filter(drawable) }));
    const points = shown.flatMap((one) => one.points);
    const whole = (axis, name) =>
      rangeOf([...points.map((point) => point[name]), ...(axis.holds ?? [])], axis.log, 0.05);
    const [xRange, yRange] = zoomed ?? [whole(x, "x"), whole(y, "y")];
    const box = { top: 22, bottom: height - 42, right: width - 2 };
    const up = scale(yRange, [box.bottom, box.top], y.log);
    const yTicks = up.ticks(height / 60);
    box.left = 12 + 7 * most([2, ...yTicks.map((tick) => tickText(tick).length)]);
    const across = scale(xRange, [box.left, box.right], x.log);
    const xTicks = across.ticks((box.right - box.left) / 90, x.whole);
    const size = { width: box.right - box.left, height: box.bottom - box.top };
    const text = (kind, x, y, words) => shape(`text.${kind}`, { x, y }, words);
    const canvas = shape(
      "svg.plot",
      { width, height, role: "img", "aria-label": `${y.title} against ${x.title}` },
      text("title", 0, 11, y.title),
      text("title.middle", (box.left + box.right) / 2, height - 5, x.title),
      yTicks.map((tick) => [
        shape("path.grid", { d: `M${box.left} ${up.at(tick)}H${box.right}` }),
        text("y.end", box.left - 7, up.at(tick) + 4, tickText(tick)),
      ]),
      xTicks.map((tick) => [
        shape("path.grid", {
          d: `M${across.at(tick)} ${x.log ? box.top : box.bottom}V${box.bottom + 4}`,
        }),
        text("x.middle", across.at(tick), box.bottom + 18, tickText(tick)),
      ]),
      shape("path.grid", { d: `M${box.left} ${box.bottom}H${box.right}` }),
      // An inner svg clips, and this viewBox keeps the coordinates of the outer one.
      shape(
        "svg",
        { x: box.left, y: box.top, ...size, viewBox: [box.left, box.top, size.width, size.height] },
        shown.map((one) => plotted(one, across, up, xRange)),
      ),
    );
    followPointer(canvas, points, across, up, box, zoom);
    const hint = zoomed
      ? make("button.small", { onclick: () => zoom(null) }, "Reset zoom")
      : make("span.note.for-mouse", {}, "Drag to zoom");
    const keys = make("div.legend", {}, series.length > 1 && series.map(legend));
    fill(element, make("div.toolbar", {}, keys, hint), canvas);
  }
  drawToFit(element, draw);
}

function plotted({ name, series, joined, points, guides = [] }, across, up, xRange) {
  const through = (pairs) =>
    `M${pairs.map(([x, y]) => `${across.at(x).toFixed(1)} ${up.at(y).toFixed(1)}`).join("L")}`;
  const guide = ({ path, text }) => {
    const pairs = path(xRange);
    const [x, y] = pairs.at(-1);
    return [
      shape("path.guide", { d: through(pairs) }),
      text && shape("text.end.halo", { x: across.at(x) - 4, y: up.at(y) - 6 }, text),
    ];
  };
  return shape(
    `g.series-${series % 4}`,
    { "data-name": name },
    joined &&
      points.length > 1 &&
      shape("path.joint", { d: through(points.map((p) => [p.x, p.y])) }),
    points.map(({ x, y, radius, hollow }) =>
      shape(`path.point.${hollow ? "hollow" : ""}`, {
        d: marker(series, across.at(x), up.at(y), radius),
      }),
    ),
    guides.map(guide),
  );
}

function followPointer(canvas, points, across, up, box, zoom) {
  const brush = canvas.appendChild(shape("path.brush"));
  let pressed = null;
  const placeOf = ({ clientX, clientY }) => {
    const { left, top } = canvas.getBoundingClientRect();
    return [clamp(clientX - left, box.left, box.right), clamp(clientY - top, box.top, box.bottom)];
  };
  const nearest = ([x, y]) => {
    let [found, reach] = [null, POINTER_REACH];
    for (const point of points) {
      const distance = Math.hypot(across.at(point.x) - x, up.at(point.y) - y);
      if (distance < reach) [found, reach] = [point, distance];
    }
    return found;
  };
  /** A drag along one axis leaves the other as it is. */
  const dragged = (event) => {
    const spans = placeOf(event).map((now, axis) => [now, pressed[axis]].sort((a, b) => a - b));
    const [wide, tall] = spans.map(([from, to]) => to - from > 12);
    if (!wide && !tall) return null;
    return [wide ? spans[0] : [box.left, box.right], tall ? spans[1] : [box.top, box.bottom]];
  };
  canvas.onpointerdown = (event) => {
    // Dragging on a touch screen scrolls the page.
    if (event.pointerType === "touch") return tip(event, nearest(placeOf(event))?.lines());
    if (event.button) return;
    pressed = placeOf(event);
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    const [xs, ys] = (pressed && dragged(event)) ?? [];
    const point = xs ? null : nearest(placeOf(event));
    brush.setAttribute("d", xs ? `M${xs[0]} ${ys[0]}H${xs[1]}V${ys[1]}H${xs[0]}z` : "");
    canvas.style.cursor = point?.pick ? "pointer" : "";
    tip(event, point?.lines());
  };
  canvas.onpointerup = (event) => {
    const [xs, ys] = (pressed && dragged(event)) ?? [];
    pressed = null;
    if (xs) zoom([xs.map(across.value), ys.reverse().map(up.value)]);
    else if (!event.button) nearest(placeOf(event))?.pick?.();
  };
  canvas.onpointerleave = (event) => event.pointerType === "touch" || tip();
  canvas.ondblclick = () => zoom(null);
}
