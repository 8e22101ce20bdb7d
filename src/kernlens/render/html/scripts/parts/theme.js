// Light or dark: the system's choice until the button is pressed, and the reader's from then on.

const systemDark = matchMedia("(prefers-color-scheme: dark)");

function followTheme() {
  const button = find("#theme");
  const apply = (theme) => {
    theme ??= systemDark.matches ? "dark" : "light";
    const other = theme === "dark" ? "light" : "dark";
    document.documentElement.style.colorScheme = theme;
    button.textContent = other === "dark" ? "Dark" : "Light";
    button.setAttribute("aria-label", `Switch to the ${other} theme`);
    button.onclick = () => {
      storedTheme(other);
      apply(other);
      drawings.forEach(({ draw }) => draw()); // a canvas does not follow the style sheet
    };
  };
  systemDark.onchange = () => {
    apply(storedTheme());
    drawings.forEach(({ draw }) => draw());
  };
  apply(storedTheme());
}

function storedTheme(theme) {
  try {
    if (theme) localStorage.setItem("kernlens-theme", theme);
    return localStorage.getItem("kernlens-theme");
  } catch {
    return null; // a sandboxed preview has no storage
  }
}

/** Returns what a colour of the style sheet is in the current theme. */
function colour(name) {
  const probe = find("#colour-probe");
  probe.style.color = `var(--${name})`;
  return getComputedStyle(probe).color;
}
