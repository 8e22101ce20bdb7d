// A lane for each stream, on a canvas. Where slices are too thin to see, height is the share of time.

const LANE_HEIGHT = 26;
const TIME_AXIS_HEIGHT = 22;
const SHORTEST_VIEW_MS = 0.0005;

function showTimeline({ span, lanes: packed, labels, askers, resolution, one_clock }, profile) {
  const root = find("#timeline");
  const canvas = find("canvas", root);
  const several = packed.some(({ device }) => device !== packed[0].device);
  const lanes = packed.flatMap((lane, at) => [
    ...(several && lane.device !== packed[at - 1]?.device
      ? [{ heading: lane.device, slices: [] }]
      : []),
    { name: lane.name, slices: unpackSlices(lane, labels, askers) },
  ]);
  const height = TIME_AXIS_HEIGHT + lanes.length * LANE_HEIGHT;
  let view = [0, span || 1];
  let [pressed, brushed] = [null, null];

  const name = ({ heading, name }) =>
    make("p", { title: name }, heading ? make("b", {}, heading) : name);
  fill(find(".lanes", root), lanes.map(name));
  find(".about", root).textContent = [
    resolution &&
      `Calls under ${format.amount(resolution)} ms are merged with their neighbours; \
kernlens export --to perfetto keeps each one.`,
    !one_clock && "The devices' times don't overlap, so each starts at 0.",
  ]
    .filter(Boolean)
    .join(" ");

  const along = () => scale(view, [0, canvas.clientWidth]);
  function look(from, length) {
    length = clamp(length, SHORTEST_VIEW_MS, span || 1);
    from = clamp(from, 0, Math.max(span - length, 0));
    view = [from, from + length];
    draw();
  }
  const length = () => view[1] - view[0];
  const pan = (views) => look(view[0] + views * length(), length());
  const zoom = (factor, anchor = view[0] + length() / 2) =>
    look(anchor - (anchor - view[0]) * factor, length() * factor);
  const moves = {
    ArrowLeft: () => pan(-0.4),
    ArrowRight: () => pan(0.4),
    "+": () => zoom(0.4),
    "=": () => zoom(0.4),
    "-": () => zoom(2.5),
    Escape: () => look(0, Infinity),
  };

  function draw() {
    canvas.style.height = `${height}px`;
    const [width, dots] = [canvas.clientWidth, devicePixelRatio];
    if (!width) return;
    [canvas.width, canvas.height] = [width * dots, height * dots];
    const pen = canvas.getContext("2d");
    pen.scale(dots, dots);
    pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
    const known = {};
    const ink = (name) => (pen.fillStyle = known[name] ??= colour(name));
    const across = along();
    for (const tick of across.ticks(width / 110)) {
      ink("rule");
      pen.fillRect(Math.round(across.at(tick)), 4, 1, height);
      ink("dim");
      const text = `${tickText(tick)} ms`;
      if (across.at(tick) + 4 + pen.measureText(text).width < width)
        pen.fillText(text, across.at(tick) + 4, 14);
    }
    lanes.forEach((lane, at) => {
      const top = TIME_AXIS_HEIGHT + at * LANE_HEIGHT;
      ink(lane.heading ? "faint" : "rule");
      pen.fillRect(0, top, width, 1);
      drawLane(pen, ink, lane.slices, across, width, top + 3);
    });
    if (brushed != null) {
      pen.globalAlpha = 0.15;
      ink("accent");
      pen.fillRect(pressed, 0, brushed - pressed, height);
    }
    find("output", root).value =
      `${format.amount(length())} ms of ${format.amount(span)} ms` +
      (view[0] ? `, from ${tickText(Number(view[0].toFixed(4)))} ms` : "");
  }

  function sliceAt({ offsetX, offsetY }) {
    const lane = lanes[Math.floor((offsetY - TIME_AXIS_HEIGHT) / LANE_HEIGHT)];
    const time = along().value(offsetX);
    let [found, reach] = [null, (3 * length()) / canvas.clientWidth];
    for (const slice of lane?.slices ?? []) {
      const distance = Math.max(slice.start - time, time - slice.start - slice.length, 0);
      if (distance < reach) [found, reach] = [slice, distance];
    }
    return found;
  }
  const listed = (slice) => slice && profile.sites.some(({ id }) => id === slice.id);

  canvas.onpointerdown = (event) => {
    if (event.button) return;
    pressed = event.offsetX;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (pressed != null && (brushed != null || Math.abs(event.offsetX - pressed) > 5)) {
      brushed = clamp(event.offsetX, 0, canvas.clientWidth);
      draw();
    }
    const slice = brushed == null ? sliceAt(event) : null;
    canvas.style.cursor = listed(slice) ? "pointer" : "";
    tip(event, slice && sliceInWords(slice));
  };
  canvas.onpointerup = (event) => {
    const ends = brushed == null ? null : [pressed, brushed].map(along().value);
    pressed = brushed = null;
    if (ends) return look(least(ends), most(ends) - least(ends));
    const slice = sliceAt(event);
    if (event.pointerType === "touch") tip(event, slice && sliceInWords(slice));
    else if (!event.button && listed(slice)) openSite(slice.id, profile);
  };
  canvas.onpointercancel = () => {
    pressed = brushed = null;
    draw();
  };
  canvas.onpointerleave = (event) => event.pointerType === "touch" || tip();
  // A plain wheel scrolls the page. A pinch on a touchpad comes as a wheel with Ctrl.
  canvas.onwheel = (event) => {
    const { ctrlKey, metaKey, deltaX, deltaY } = event;
    if (ctrlKey || metaKey) zoom(1.01 ** clamp(deltaY, -50, 50), along().value(event.offsetX));
    else if (Math.abs(deltaX) > Math.abs(deltaY)) pan(deltaX / canvas.clientWidth);
    else return;
    event.preventDefault();
  };
  canvas.onkeydown = (event) => {
    if (!(event.key in moves) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    moves[event.key]();
  };
  for (const button of root.querySelectorAll("[data-key]"))
    button.onclick = moves[button.dataset.key];
  drawToFit(canvas, draw);
}

function unpackSlices({ after, length, busy, calls, label, asker }, labels, askers) {
  let reached = 0;
  return after.map((step, at) => {
    const [kind, name, id] = labels[label[at]];
    return {
      kind,
      name,
      id,
      asker: askers[asker[at]],
      start: (reached += step) / 1e6,
      length: length[at] / 1e6,
      busy: (busy ?? length)[at] / 1e6,
      calls: calls?.[at] ?? 1,
    };
  });
}

function sliceInWords({ kind, name, id, asker, start, length, busy, calls }) {
  const when = `from ${tickText(Number(start.toFixed(4)))} ms`;
  if (calls === 1) return [name, `${format.amount(length)} ms, ${when}`, asker];
  return [
    `${kind}: ${format.counted(calls, id ? "call" : "gap")}`,
    `${format.amount(busy)} ms within ${format.amount(length)} ms, ${when}`,
    id && `The longest is ${name}`,
  ];
}

function drawLane(pen, ink, slices, across, width, top) {
  const tall = LANE_HEIGHT - 5;
  const covered = new Map();
  for (const { kind, name, start, length, busy, calls } of slices) {
    const [left, right] = [
      Math.max(across.at(start), 0),
      Math.min(across.at(start + length), width),
    ];
    if (left > width) break;
    if (right < 0) continue;
    if (calls === 1 && right - left >= 3) {
      ink(timeColour(kind));
      pen.fillRect(left, top, right - left - 0.5, tall);
      const letters = Math.floor((right - left - 8) / 6.5);
      ink("on-time");
      if (letters > 3)
        pen.fillText(
          shorten(name.replace(/^idle: /, ""), letters),
          left + 4,
          top + 14.5,
          right - left - 8,
        );
      continue;
    }
    if (!covered.has(kind)) covered.set(kind, new Float32Array(width + 1));
    const shares = covered.get(kind);
    for (let x = Math.floor(left); x <= right; x++)
      shares[x] += (Math.min(right, x + 1) - Math.max(left, x)) * (busy / length || 0);
  }
  const stacked = new Float32Array(width + 1);
  for (const [kind, shares] of covered) {
    ink(timeColour(kind));
    shares.forEach((share, x) => {
      // The shortest call must still show.
      const rise = share && Math.min(Math.max(share * tall, 1.5), tall - stacked[x]);
      if (rise) pen.fillRect(x, top + tall - (stacked[x] += rise), 1, rise);
    });
  }
}
