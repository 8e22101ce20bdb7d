// Cost by op, drilling down a level at a time. Inputs of one unit stand side by side.

const BREAKDOWN_ROWS = 12;
// The names that the reader drilled through, which outlast a switch to another input.
let breakdownPlace = null;

function showBreakdown(profile) {
  offer("breakdown", true);
  const root = find("#breakdown");
  const peers = report.profiles.filter((other) => isPeer(other, profile));
  const trees = peers.map((peer) => growTree(peer.breakdown, peer.scale));
  const { unit, levels } = profile;
  find("h2", root).textContent = `${unit === "ms" ? "Time" : unit} by ${levels[0]}`;
  const key = (peer) => make("span", {}, bar(1, peer.series), peer.label);
  const scaled = peers.filter((peer) => peer.scale !== 1);
  find(".scaled", root).textContent = scaled
    .map(({ label, scale }) => `${label} is scaled by ${format.amount(scale)}, as in the verdict.`)
    .join(" ");
  fill(find(".legend", root), peers.length > 1 && peers.map(key));

  /** A step is {name, nodes}, with a node or nothing for each input. */
  function stepsUnder({ nodes }) {
    const steps = new Map();
    nodes.forEach((node, index) => {
      for (const child of node?.children ?? []) {
        if (!steps.has(child.name))
          steps.set(child.name, { name: child.name, nodes: nodes.map(() => null) });
        steps.get(child.name).nodes[index] = child;
      }
    });
    return [...steps.values()].sort((a, b) => weight(b) - weight(a));
  }
  const weight = (step) => Math.max(...step.nodes.map((node) => Math.abs(node?.total ?? 0)));

  /** A name at the last level ends with an id. */
  function nameAndId({ name }, level) {
    const cut = name.lastIndexOf(" ");
    return level === levels.length ? [name.slice(0, cut), name.slice(cut + 1)] : [name];
  }

  function enter(path, step) {
    const below = stepsUnder(step);
    // A level with one entry leaves nothing to choose, if that entry is the kernel itself.
    const [, only] =
      below.length === 1 && profile.noun === "kernel" ? nameAndId(below[0], path.length + 1) : [];
    const id = nameAndId(step, path.length)[1] ?? only;
    if (id) openSite(id);
    else show([...path, step], BREAKDOWN_ROWS, 0);
  }

  function line(step, [name, id], longest, onclick) {
    const bars = step.nodes.map((node, index) =>
      make(
        "span.measure",
        {},
        peers.length > 1 && make("span.spoken", {}, `${peers[index].label}: `),
        bar(Math.abs(node?.total ?? 0) / longest, peers[index].series),
        make("span.number", {}, node ? `${format.cost(node.total, unit)} ${unit}` : "–"),
        make(
          "span.number.dim",
          {},
          node && format.percent(node.total / peers[index].scale / peers[index].whole || 0),
        ),
      ),
    );
    const label = make("span.label", {}, breakable(name), " ", id && make("span.id", {}, id));
    return make(onclick ? "button.step" : "div.step", { onclick }, label, make("span", {}, bars));
  }

  function show(path, limit, focus) {
    const here = path.at(-1);
    const all = stepsUnder(here);
    const visible = (step, index) =>
      index < 3 || limit > BREAKDOWN_ROWS || weight(step) > weight(all[0]) / 1000;
    const steps = all.slice(0, limit).filter(visible);
    const rest = here.nodes.map((node, index) => {
      const total = steps.reduce(
        (left, step) => left - (step.nodes[index]?.total ?? 0),
        node?.total ?? 0,
      );
      return Math.abs(total) > 1e-9 * Math.abs(node?.total) ? { total } : null;
    });
    const others = { nodes: rest };
    const showMore = all.length > steps.length ? () => show(path, 4 * limit, steps.length) : null;
    const longest = Math.max(...[...steps, others].map(weight));
    const lines = steps.map((step) =>
      line(step, nameAndId(step, path.length), longest, () => enter(path, step)),
    );
    if (rest.some(Boolean) || showMore) lines.push(line(others, ["(the rest)"], longest, showMore));
    fill(find(".steps", root), lines);
    breakdownPlace = path.slice(1).map((step) => step.name);
    narrowSites(profile, breakdownPlace, focus != null);
    const crumbs = path.map((step, index) => {
      const onclick = () => show(path.slice(0, index + 1), BREAKDOWN_ROWS, 0);
      return make("button", { onclick, "aria-current": step === here }, step.name);
    });
    fill(find(".crumbs", root), crumbs, make("span.dim", {}, `by ${levels[path.length - 1]}`));
    if (focus != null) (lines[focus]?.matches("button") ? lines[focus] : crumbs.at(-1)).focus();
  }

  const whole = { name: "All", nodes: trees };
  const groups = stepsUnder(whole);
  // One bar of 100% says nothing, so it starts open.
  const opening = groups.length === 1 && peers.length === 1 ? [groups[0].name] : [];
  show(descend(whole, breakdownPlace ?? opening, stepsUnder), BREAKDOWN_ROWS);
}

/** Makes the table of kernels follow the breakdown. A click there replaces what was typed. */
function narrowSites(profile, names, clicked) {
  const within = (site) => names.every((name, level) => site.groups[level] === name);
  if (clicked) find("#site-table input").value = "";
  siteTable.narrow(names.join(" › "), profile.sites.every(within) ? null : within);
}
