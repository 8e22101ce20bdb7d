// The model's layers as a tree that opens and closes. Under each are its own ops.

const [OPENING_LAYERS, TINY_OF_MODEL] = [14, 0.002];
// Of the others, what is under both shares, of the whole and of its parent, stays in a row that opens.
const [SMALL_OF_WHOLE, SMALL_OF_PARENT] = [0.025, 0.15];
// By path: what the reader opened or closed, which outlasts a switch to another input.
const layersOpened = new Map();

function showLayers(profile) {
  if (!offer("layers", profile.layers)) return;
  const { rows, note } = profile.layers;
  const body = find("#layers tbody");
  const [path, keys] = [[], new Set()];
  const nodes = rows.map(([depth, name, total, type, line, repeats, isOp]) => {
    const parent = path[depth - 1];
    const node = { name, total, type, line, repeats, isOp, parent, children: [] };
    node.key = `${parent?.key ?? ""}\n${name}`;
    while (keys.has(node.key)) node.key += "'"; // folded siblings can have one name
    keys.add(node.key);
    parent?.children.push(node);
    return (path[depth] = node);
  });
  // At first the costliest layers show, as in the terminal.
  const costliest = nodes
    .filter(({ isOp, total }) => !isOp && total >= TINY_OF_MODEL * nodes[0].total)
    .sort((a, b) => b.total - a.total)
    .slice(0, OPENING_LAYERS);
  for (const parent of [...nodes]) {
    const bound = Math.min(SMALL_OF_WHOLE * profile.whole, SMALL_OF_PARENT * parent.total);
    const children = parent.children.filter((c) => c.total < bound && !costliest.includes(c));
    if (children.length < 2 || children.length === parent.children.length) continue;
    const total = sum(children.map((child) => child.total));
    const name = `(${format.count(children.length)} smaller)`;
    const rest = { name, total, children, parent, isOp: true, key: `${parent.key}\n` };
    parent.children = [...parent.children.filter((child) => !children.includes(child)), rest];
    for (const child of children) child.parent = rest;
    nodes.push(rest);
  }
  const depthOf = (node) => (node.parent ? depthOf(node.parent) + 1 : 0);
  const opening = new Set(costliest.map(({ parent }) => parent));
  const isOpen = (node) => layersOpened.get(node.key) ?? opening.has(node);
  find("#layers-note").textContent = note;
  find("#layers .line-title").hidden =
    new Set(nodes.map(({ line }) => line).filter(Boolean)).size < 2;

  function line(node) {
    const { name, total, type, repeats, children } = node;
    const onclick = () => {
      layersOpened.set(node.key, !isOpen(node));
      draw(node);
    };
    const label = make(
      children.length ? "button.opener" : "span.leaf",
      children.length ? { onclick, "aria-expanded": isOpen(node) } : {},
      make(node.isOp ? "span.op" : "b", {}, breakable(name)),
      repeats > 1 && [" ", make("span.badge.repeats", {}, `×${repeats}`)],
      type && name.replace(/_(\d+|\*)$/, "") !== type && [" ", make("span.how", {}, type)],
    );
    const place = node.line && sourceLink(profile, node.line);
    return make(
      `tr.row.${node.isOp ? "of-op" : ""}`,
      { style: `--depth:${depthOf(node)}` },
      make("td.name", {}, label),
      !find("#layers .line-title").hidden && make("td.place", {}, place),
      make("td.number", {}, format.amount(total)),
      make("td.number", {}, format.percent(total / profile.whole || 0)),
      make("td.extent", {}, bar(total / profile.whole, profile.series)),
    );
  }

  function draw(focused) {
    const under = (node) => [node, ...(isOpen(node) ? node.children.flatMap(under) : [])];
    const shown = nodes.filter(({ parent }) => !parent).flatMap(under);
    fill(body, shown.map(line));
    if (focused) find("button", body.rows[shown.indexOf(focused)]).focus({ preventScroll: true });
  }

  for (const button of document.querySelectorAll("#layers [data-open]")) {
    button.onclick = () => {
      for (const node of nodes)
        layersOpened.set(node.key, button.dataset.open === "all" || !node.parent);
      draw();
    };
  }
  draw();
}
