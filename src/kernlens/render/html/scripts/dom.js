// Building elements. Strings only ever become text nodes, never markup.

const find = (selector, root = document) => root.querySelector(selector);

/** Makes `tag.class.class`. Attributes that start with "on" are listeners. */
function make(spec, attributes = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

function bar(fraction, series = 0) {
  const width = `width:${100 * Math.min(Math.max(fraction || 0, 0), 1)}%`;
  return make(`span.bar.series-${series % 4}`, {}, make("span", { style: width }));
}

/** Shows or hides a section together with its link, and returns whether it shows. */
function offer(id, shown) {
  find(`#${id}`).hidden = find(`nav a[href="#${id}"]`).hidden = !shown;
  return Boolean(shown);
}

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
