// A flame graph, callers on top. Arrow keys move, Enter zooms, Escape zooms out.

const FRAME_HEIGHT = 20;
const NARROWEST_FRAME = 0.002;

// The graph that the reader chose and the frames zoomed into, which outlast a switch of input.
const flamePlace = { title: null, names: [] };

function showFlame(profile) {
  const { flames } = profile;
  if (!offer("flame", flames.length)) return;
  const flame = flames.find(({ title }) => title === flamePlace.title) ?? flames[0];
  choices(
    find("#flame .kinds"),
    flames.map(({ title }) => title),
    flames.indexOf(flame),
    (index) => {
      Object.assign(flamePlace, { title: flames[index].title, names: [] });
      showFlame(profile);
    },
  );
  const root = growTree(flame);
  const [graph, input, status] = [".frames", "input", ".status"].map((s) =>
    find(s, find("#flame")),
  );
  const buttons = new Map();
  let zoomed = descend(root, flamePlace.names, (node) => node.children).at(-1);

  const share = (total) =>
    `${format.cost(total, profile.unit)} ${profile.unit}, ${format.percent(total / root.total)}`;
  const describe = (node) => `${node.name}: ${share(node.total)}`;
  const matches = (node) =>
    input.value && node.parent && node.name.toLowerCase().includes(input.value.toLowerCase());

  function frame(node, left, width) {
    const hue =
      [...node.name].reduce((hash, letter) => (31 * hash + letter.charCodeAt(0)) % 997, 0) % 44;
    const place = `left:${100 * left}%;width:${100 * width}%;top:${node.depth * FRAME_HEIGHT}px`;
    const tell = () => (status.textContent = describe(node));
    const button = make(
      "button.frame",
      {
        style: `${place};--hue:${(flame.nests_layers && node.children.length ? 190 : 8) + hue}`,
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
    status.textContent = describe(zoomed);
    find("#flame .found").textContent = input.value && matchesInWords();
    find("#flame .reset").disabled = zoomed === root;
  }

  function zoom(node) {
    zoomed = node;
    flamePlace.names = [];
    for (let at = node; at.parent; at = at.parent) flamePlace.names.unshift(at.name);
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

  /** A match inside a match is already counted. */
  function matchedUnder(node) {
    const pending = [node];
    let matched = 0;
    for (const next of pending) {
      if (matches(next)) matched += next.total;
      else pending.push(...next.children);
    }
    return matched;
  }

  function matchesInWords() {
    const everywhere = `${share(matchedUnder(root))} of the whole`;
    if (zoomed === root) return `Under frames that match: ${everywhere}.`;
    let above = zoomed;
    while (above && !matches(above)) above = above.parent;
    const here = above ? zoomed.total : matchedUnder(zoomed);
    return (
      `Under frames that match: ${format.cost(here, profile.unit)} ${profile.unit}, ` +
      `${format.percent(here / zoomed.total)} of this zoom. Without the zoom: ${everywhere}.`
    );
  }

  input.oninput = layOut;
  find("#flame .reset").onclick = () => zoom(root);
  layOut();
}
