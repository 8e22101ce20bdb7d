// How each device spent its span, with ranks and inputs on one scale, and one input's timeline.

// The colours of the style sheet, by what a stretch of time went to.
const TIME_KINDS = {
  compute: "compute",
  copies: "copies",
  "exposed copies": "copies",
  communication: "communication",
  "exposed communication": "communication",
  "idle: host launch": "launch",
  "idle: synchronisation": "sync",
  "idle: data loading": "input",
  "idle: another stream": "stream",
  "idle: between kernels": "latency",
};
const timeColour = (kind) => `time-${TIME_KINDS[kind] ?? "unknown"}`;

function showDevices() {
  const inputs = report.devices;
  if (!offer("devices", inputs.length)) return;
  const root = find("#devices");
  const bars = inputs.flatMap(({ label, bars }) =>
    bars.map((bar) => ({ ...bar, label: inputs.length > 1 && label })),
  );
  const longest = most(bars.map(({ span }) => span));
  const order = [...Object.keys(TIME_KINDS), ...bars.flatMap(({ parts }) => parts.map(([k]) => k))];
  const kinds = [...new Set(order)];
  const paint = (kind, style = "") => ({ style: `--fill:var(--${timeColour(kind)});${style}` });
  const patterned = (kind) => (kind.startsWith("idle") ? "idle" : "");

  const line = ({ label, title, span, parts }) => {
    const piece = ([kind, ms]) => {
      const words = `${kind}: ${format.amount(ms)} ms, ${format.percent(ms / span)}`;
      return make(`span.piece.${patterned(kind)}`, {
        ...paint(kind, `width:${(100 * ms) / longest}%`),
        role: "img",
        "aria-label": words,
        onpointermove: (event) => tip(event, [title, words]),
        onpointerleave: () => tip(),
      });
    };
    const ordered = parts.toSorted(([a], [b]) => kinds.indexOf(a) - kinds.indexOf(b));
    return make(
      "div.split",
      {},
      make("span", {}, make("b", {}, label || title), label && make("span.about", {}, title)),
      make("span.pieces", {}, ordered.map(piece)),
      make("span.number", {}, `${format.amount(span)} ms`),
    );
  };
  fill(find(".splits", root), bars.map(line)).classList.toggle("many", bars.length > 12);

  const used = new Set(bars.flatMap(({ parts }) => parts.map(([kind]) => kind)));
  const key = (kind) => make("span", {}, make(`span.piece.${patterned(kind)}`, paint(kind)), kind);
  fill(find(".legend", root), kinds.filter((kind) => used.has(kind)).map(key));

  const chosen = (index) => {
    const input = inputs[index];
    const labels = inputs.map(({ label }) => label);
    choices(find(".switch", root), labels, index, chosen);
    root.querySelectorAll(".device-tables").forEach((tables, at) => (tables.hidden = at !== index));
    find("#devices-note").textContent = input.note;
    find("#timeline").hidden = !input.timeline;
    if (input.timeline) showTimeline(input.timeline, report.profiles[input.profile]);
  };
  chosen(inputs.length - 1);
}
