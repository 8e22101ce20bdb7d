// A flame graph, callers on top. Arrow keys move, Enter zooms, Escape zooms out.

const FRAME_HEIGHT = 20;
const NARROWEST_FRAME = 0.002;

function showFlame(profile) {
  if (!offer("flame", profile.flame)) return;
  const root = growTree(profile.flame);
  const [graph, input, status] = [".frames", "input", ".status"].map((s) =>
    find(s, find("#flame")),
  );
  const buttons = new Map();
  let zoomed = root;

  const share = (total) =>
    `${format.cost(total, profile.unit)} ${profile.unit}, ${format.percent(total / root.total)}`;
  const describe = (node) => `${node.name}: ${share(node.total)}`;
  const matches = (node) =>
    input.value && node.name.toLowerCase().includes(input.value.toLowerCase());

  function frame(node, left, width) {
    const hue =
      [...node.name].reduce((hash, letter) => (31 * hash + letter.charCodeAt(0)) % 997, 0) % 44;
    const place = `left:${100 * left}%;width:${100 * width}%;top:${node.depth * FRAME_HEIGHT}px`;
    const tell = () => (status.textContent = describe(node));
    const button = make(
      "button.frame",
      {
        style: `${place};--hue:${8 + hue}`,
        tabindex: node === zoomed ? 0 : -1,
        "aria-label": describe(node),
        title: describe(node),
        onclick: () => zoom(node),
        onkeydown: (event) => move(event, node),
        onpointerenter: tell,
        onfocus: tell,
      },
      node.name,
    );
    button.classList.toggle("above", node.depth < zoomed.depth);
    button.classList.toggle("match", !!matches(node));
    buttons.set(node, button);
  }

  function layOut() {
    buttons.clear();
    for (let node = zoomed.parent; node; node = node.parent) frame(node, 0, 1);
    const pending = [[zoomed, 0]];
    let deepest = 0;
    for (let [node, left] of pending) {
      frame(node, left, node.total / zoomed.total);
      deepest = node.depth;
      for (const child of node.children) {
        if (child.total / zoomed.total >= NARROWEST_FRAME) pending.push([child, left]);
        left += child.total / zoomed.total;
      }
    }
    fill(graph, [...buttons.values()]).style.height = `${(deepest + 1) * FRAME_HEIGHT}px`;
    graph.classList.toggle("searching", !!input.value);
  }

  function zoom(node) {
    zoomed = node;
    layOut();
    buttons.get(node).focus({ preventScroll: true });
  }

  function move(event, node) {
    const drawn = (nodes) => nodes.filter((other) => buttons.has(other));
    const siblings = drawn(node.parent?.children ?? []);
    const targets = {
      ArrowUp: node.parent,
      ArrowDown: drawn(node.children)[0],
      ArrowLeft: siblings[siblings.indexOf(node) - 1],
      ArrowRight: siblings[siblings.indexOf(node) + 1],
    };
    if (event.key === "Escape") zoom(root);
    if (!(event.key in targets)) return;
    event.preventDefault();
    buttons.get(targets[event.key])?.focus();
  }

  input.oninput = () => {
    layOut();
    // A match inside a match is already counted.
    const pending = [...root.children];
    let matched = 0;
    for (const node of pending) {
      if (matches(node)) matched += node.total;
      else pending.push(...node.children);
    }
    status.textContent = input.value
      ? `Under frames that match: ${share(matched)}`
      : describe(root);
  };
  find("#flame .reset").onclick = () => zoom(root);
  input.oninput();
}
