// Trees arrive flat, parents first, as [depth, index of the name, total].

function growTree({ names, nodes, total }) {
  const root = { name: "all", total, depth: 0, children: [] };
  const path = [root];
  for (const [depth, name, total] of nodes) {
    const parent = path[depth - 1];
    path[depth] = { name: names[name], total, depth, parent, children: [] };
    parent.children.push(path[depth]);
  }
  return root;
}
