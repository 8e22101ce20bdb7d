// The one door to Plotly: loading it late, its look, and text that it must not interpret.

const figures = new Map();
const waiting = new Set();
let plotlyLoaded;

/** Plotly reads a few HTML tags in any text, links among them. Each argument is one line. */
const chartText = (...lines) =>
  lines
    .filter(Boolean)
    .map((line) => line.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;"))
    .join("<br>");

const SYMBOLS = ["circle", "diamond", "square", "triangle-up", "cross", "x", "star"];
const seriesMarker = (series) => ({
  color: colour(`series-${series % 4}`),
  symbol: SYMBOLS[series % SYMBOLS.length],
});

/** Plotly's own ticks crowd a log axis that spans about a decade or more. */
function logAxis(values) {
  const powers = values.filter((value) => value > 0).map(Math.log10);
  const [low, high] = [Math.min(...powers), Math.max(...powers)];
  if (high - low >= 3) return { type: "log", dtick: Math.ceil((high - low) / 8) };
  if (!(high - low > 0.6)) return { type: "log" };
  const digits = high - low < 1.2 ? [1, 2, 3, 5, 7] : [1, 2, 5];
  const tickvals = [0, 1, 2, 3, 4].flatMap((step) =>
    digits.map((digit) => Number(`${digit}e${Math.floor(low) + step}`)),
  );
  return { type: "log", tickvals, ticktext: tickvals.map(String) };
}

/** Draws what `figure(width)` returns, now and whenever the theme or the width changes. */
function chart(element, figure, onPick) {
  if (!figures.has(element)) resized.observe(element);
  figures.set(element, { figure, onPick });
  draw(element);
}

function redrawCharts() {
  for (const element of figures.keys()) draw(element);
}

const resized = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (target.layout && target.layout.width !== target.clientWidth) draw(target);
  }
});

async function draw(element) {
  if (waiting.has(element)) return;
  waiting.add(element);
  element.setAttribute("aria-busy", "true");
  await (plotlyLoaded ??= loadPlotly());
  await new Promise((resolve) => setTimeout(resolve)); // input gets a turn between charts
  waiting.delete(element);
  const { figure, onPick } = figures.get(element);
  const width = element.clientWidth;
  if (width) {
    const { traces, layout } = figure(width);
    const config = { displayModeBar: false, typesetMath: false };
    await Plotly.react(element, traces, styled({ ...layout, width }), config);
    element.removeAllListeners("plotly_click");
    if (onPick) element.on("plotly_click", ({ points }) => onPick(points[0].customdata));
  }
  if (!waiting.has(element)) element.removeAttribute("aria-busy");
}

/** Starting Plotly holds up the page, so the text and the tables get on the screen first. */
async function loadPlotly() {
  if (document.readyState !== "complete")
    await new Promise((resolve) => addEventListener("load", resolve));
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const binary = atob(find("#plotly").textContent);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  const source = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  document.head.append(make("script", {}, await new Response(source).text()));
}

function styled(layout) {
  const family = getComputedStyle(document.body).fontFamily;
  const axis = ({ title, ...rest } = {}) => ({
    title: { text: chartText(title), standoff: 10 },
    gridcolor: colour("rule"),
    zerolinecolor: colour("faint"),
    automargin: true,
    exponentformat: "B",
    separatethousands: true,
    minorloglabels: "complete",
    // Dragging on a touch screen should scroll the page.
    fixedrange: matchMedia("(pointer: coarse)").matches,
    ...rest,
  });
  return {
    height: 340,
    margin: { l: 8, r: 12, t: 8, b: 8 },
    font: { family, size: 12, color: colour("dim") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
    hovermode: "closest",
    hoverlabel: {
      align: "left",
      bgcolor: colour("card"),
      bordercolor: colour("faint"),
      font: { family, color: colour("text") },
    },
    ...layout,
    xaxis: axis(layout.xaxis),
    yaxis: axis(layout.yaxis),
  };
}
