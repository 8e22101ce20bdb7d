// Trees arrive flat, parents first, as [depth, index of the name, total].

function growTree({ names, nodes, total }, factor = 1) {
  const root = { name: "all", total: total * factor, depth: 0, children: [] };
  const path = [root];
  for (const [depth, name, total] of nodes) {
    const parent = path[depth - 1];
    path[depth] = { name: names[name], total: total * factor, depth, parent, children: [] };
    parent.children.push(path[depth]);
  }
  return root;
}

/** Follows names down from a node for as long as they exist, and returns the nodes on the way. */
function descend(root, names, childrenOf) {
  const path = [root];
  for (const name of names) {
    const next = childrenOf(path.at(-1)).find((child) => child.name === name);
    if (!next) break;
    path.push(next);
  }
  return path;
}
