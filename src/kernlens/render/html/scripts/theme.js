// Light or dark: the system's choice until the button is pressed.

const systemDark = matchMedia("(prefers-color-scheme: dark)");

function followTheme(onChange) {
  const root = document.documentElement;
  const button = find("#theme");
  const apply = (dark) => {
    root.style.colorScheme = dark ? "dark" : "light";
    button.textContent = dark ? "Light" : "Dark";
    button.setAttribute("aria-label", `Switch to the ${dark ? "light" : "dark"} theme`);
    button.onclick = () => apply(!dark);
    onChange();
  };
  systemDark.onchange = () => apply(systemDark.matches);
  apply(systemDark.matches);
}

/** Returns what a colour of the style sheet is in the current theme. */
function colour(name) {
  const probe = find("#colour-probe");
  probe.style.color = `var(--${name})`;
  return getComputedStyle(probe).color;
}
