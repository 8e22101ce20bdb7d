// Building elements. Strings only ever become text nodes, never markup.

const find = (selector, root = document) => root.querySelector(selector);

/** Makes `tag.class.class`. Attributes that start with "on" are listeners. */
const maker =
  (namespace) =>
  (spec, attributes = {}, ...children) => {
    const [tag, ...classes] = spec.split(".");
    const element = document.createElementNS(namespace, tag);
    element.classList.add(...classes.filter(Boolean));
    for (const [name, value] of Object.entries(attributes)) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (value != null) element.setAttribute(name, value);
    }
    return fill(element, ...children);
  };
const make = maker(document.documentElement.namespaceURI);
const shape = maker(find("#svg-namespace").namespaceURI);

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

const LONGEST_NAME = 100;

/** Lets a name wrap between its words. A GPU kernel's can be a page long, and keeps both ends. */
function breakable(name = "") {
  const ends = (part) =>
    part.length > LONGEST_NAME ? `${part.slice(0, LONGEST_NAME - 30)}…${part.slice(-29)}` : part;
  const cut = name
    .split(/( [→·] |; )/)
    .map(ends)
    .join("");
  const words = cut.split(/(?<=[^\W_]_|::|[</]|\w\.)(?=[a-z])/i);
  const wrapping = words.map((word, at) => [at > 0 && make("wbr"), word]);
  return cut === name ? wrapping : make("span", { title: name }, wrapping);
}

function bar(fraction, series = 0) {
  const width = `width:${100 * Math.min(Math.max(fraction || 0, 0), 1)}%`;
  return make(`span.bar.series-${series % 4}`, {}, make("span", { style: width }));
}

/** Fills a row of buttons of which one is pressed. It shows only if there is a choice. */
function choices(group, titles, chosen, onChoose) {
  const button = (title, index) => {
    const onclick = () => {
      onChoose(index);
      group.children[index]?.focus({ preventScroll: true });
    };
    return make("button", { onclick, "aria-pressed": index === chosen }, title);
  };
  fill(group, titles.map(button)).hidden = titles.length < 2;
}

/** Calls `draw` now, and again whenever the element's width changes. */
function drawToFit(element, draw) {
  drawings.set(element, { draw, width: element.clientWidth });
  resized.observe(element);
  draw();
}
const drawings = new Map();
const resized = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const drawing = drawings.get(target);
    if (drawing.width === target.clientWidth) continue;
    drawing.width = target.clientWidth;
    requestAnimationFrame(drawing.draw); // to change a size in here is an error
  }
});

/** Shows lines of text beside the pointer, or hides them if there are none. */
function tip(event, lines) {
  const box = find("#tip");
  box.hidden = !lines;
  if (!lines) return;
  fill(
    box,
    lines.filter(Boolean).map((line) => make("p", {}, shorten(line, 240))),
  );
  const beside = (at, size, room) => Math.max(at + 14 + size < room ? at + 14 : at - 14 - size, 4);
  box.style.translate =
    `${beside(event.clientX, box.offsetWidth, document.body.clientWidth)}px ` +
    `${beside(event.clientY, box.offsetHeight, innerHeight)}px`;
}
addEventListener("scroll", () => tip(), { passive: true });

/** Shows or hides a section together with its link, and returns whether it shows. */
function offer(id, shown) {
  find(`#${id}`).hidden = find(`nav a[href="#${id}"]`).hidden = !shown;
  return Boolean(shown);
}

const commandBox = ({ name, text, notes = [] }) =>
  make(
    "div.command",
    {},
    make(
      "div.heading",
      {},
      make("span", {}, name),
      text && copyButton(text, `the ${name} command`),
    ),
    text && make("pre", {}, text),
    notes.map((note) => make("p.note", {}, note)),
  );

function copyButton(text, what) {
  const button = make(
    "button.small",
    { "aria-label": `Copy ${what}`, "aria-live": "polite" },
    "Copy",
  );
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(find("pre", button.closest(".command")));
      button.textContent = "Selected: now copy it";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  };
  return button;
}
