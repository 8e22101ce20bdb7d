"""Chromium and Firefox behind one small interface, which uses a real mouse and keyboard.

Playwright drives Chromium. It needs a Firefox of its own making, so the system's is driven by
WebDriver BiDi. Both start with a dark system theme, and keep the network out of it.
"""

import itertools
import json
import re
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright
from websockets.sync.client import connect

MINUS = "\N{MINUS SIGN}"
PATIENCE_S = 120
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--disable-gpu",  # to emulate one costs more than to draw directly
]
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "ui.systemUsesDarkTheme": 1,
    "dom.events.testing.asyncClipboard": True,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
    "browser.sessionhistory.max_total_viewers": 0,
    "toolkit.cosmeticAnimations.enabled": False,
    "ui.prefersReducedMotion": 1,
    "browser.newtabpage.enabled": False,
}
# For a test of the page's data, where a second browser would only take time.
one_browser = pytest.mark.parametrize("tab", ["chromium"], indirect=True, scope="package")
_FIND = """const all = (selector, text) => [...document.querySelectorAll(selector)].filter(
  (element) => element.checkVisibility() && element.textContent.includes(text ?? ""));"""


def number(text):
    return float(re.search(r"-?[\d.]+", text.replace(",", "").replace(MINUS, "-"))[0])


def numbers(page, selector):
    return list(map(number, page.texts(selector)))


def plotted(page, section):
    return page.each(f"{section} g[data-name]", "e.dataset.name")


def cut_off(page):
    """Return what a reader would have to scroll sideways for."""
    return page.each("html, .scroll", "e.scrollWidth > e.clientWidth && e.outerHTML.slice(0, 99)")


class Tab:
    """A subclass has visit, resize, run, mouse, press, type and complaints."""

    def evaluate(self, expression):
        """Wait for the page to settle first. The expression can use `all(selector, text)`."""
        settled = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));"
        code = (
            f"(async () => {{{_FIND} {settled} return JSON.stringify([await ({expression})])}})()"
        )
        return json.loads(self.run(code))[0]

    def each(self, selector, expression, text=None):
        """Evaluate for each visible element `e` that holds the text."""
        return self.evaluate(f"all(...{json.dumps([selector, text])}).map((e) => {expression})")

    def texts(self, selector):
        texts = self.each(selector, "e.innerText ?? e.textContent")
        return [" ".join(text.split()) for text in texts]

    def text(self, selector):
        return self.texts(selector)[0]

    def boxes(self, selector):
        return self.each(selector, "e.getBoundingClientRect()")

    def place(self, selector, text=None, across=0.5, down=0.5):
        """Bring the first such element into view, and return a point in it."""
        box = self.evaluate(
            f"""((e) => {{
              const {{top, bottom}} = e.getBoundingClientRect();
              if (top < 50 || bottom > innerHeight) e.scrollIntoView({{block: "center"}});
              return e.getBoundingClientRect();
            }})(all(...{json.dumps([selector, text])})[0])"""
        )
        self.evaluate("0")  # the scroll event
        return round(box["x"] + across * box["width"]), round(box["y"] + down * box["height"])

    def hover(self, *where):
        self.mouse(self.place(*where))

    def click(self, *where):
        self.mouse(self.place(*where), "down", "up")

    def drag(self, selector, start, end):
        self.mouse(
            self.place(selector, None, *start), "down", self.place(selector, None, *end), "up"
        )

    def fill(self, selector, text):
        self.each(selector, "(e.focus(), e.select())")
        self.type(text)

    def choose(self, selector, text):
        change = "e.parentNode.dispatchEvent(new Event('change'))"
        self.evaluate(
            f"""((e) => (e.selected = true, {change}))([...all({json.dumps(selector)})[0].options]
              .find((option) => option.text.includes({json.dumps(text)})))"""
        )


class Chromium(Tab):
    def __init__(self, page):
        self.page, self.complaints = page, []
        self.run, self.press, self.type = page.evaluate, page.keyboard.press, page.keyboard.type
        page.on("console", lambda message: self.complaints.append(message.text))
        page.on("pageerror", lambda error: self.complaints.append(error.stack))
        page.on("request", lambda r: r.is_navigation_request() or self.complaints.append(r.url))

    def visit(self, url):
        self.page.goto(url)

    def resize(self, width):
        self.page.set_viewport_size({"width": width, "height": 700})

    def mouse(self, *actions):
        for action in actions:
            if isinstance(action, tuple):
                self.page.mouse.move(*action)
            else:
                getattr(self.page.mouse, action)()


class Firefox(Tab):
    KEYS = (("Enter", "\ue006"), ("Escape", "\ue00c"), ("ArrowRight", "\ue014"), ("ArrowDown", "\ue015"))  # fmt: skip

    def __init__(self, socket):
        self.socket, self.numbers, self.complaints = socket, itertools.count(), []
        self.call("session.new", capabilities={})
        self.call("session.subscribe", events=["log.entryAdded"])
        self.context = self.call("browsingContext.create", type="tab")["context"]

    def call(self, method, **params):
        number = next(self.numbers)
        self.socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (reply := json.loads(self.socket.recv(PATIENCE_S))).get("id") != number:
            self.complaints.append(reply["params"]["text"])
        assert reply["type"] == "success", reply
        return reply["result"]

    def visit(self, url):
        self.call("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def resize(self, width):
        viewport = {"width": width, "height": 700}
        self.call("browsingContext.setViewport", context=self.context, viewport=viewport)

    def run(self, code):
        target = {"context": self.context}
        reply = self.call("script.evaluate", expression=code, target=target, awaitPromise=True)
        assert reply["type"] == "success", reply["exceptionDetails"]["text"]
        return reply["result"]["value"]

    def perform(self, kind, actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self.call("input.performActions", context=self.context, actions=[source])

    def mouse(self, *actions):
        steps = [
            {"type": "pointerMove", "x": action[0], "y": action[1]}
            if isinstance(action, tuple)
            else {"type": f"pointer{action.title()}", "button": 0}
            for action in actions
        ]
        self.perform("pointer", steps)

    def press(self, key):
        self.type(dict(self.KEYS).get(key, key))

    def type(self, text):
        self.perform(
            "key", [{"type": way, "value": key} for key in text for way in ("keyDown", "keyUp")]
        )


@contextmanager
def chromium(program, folder):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS)
        permissions = ["clipboard-read", "clipboard-write"]
        page = browser.new_page(offline=True, permissions=permissions, color_scheme="dark")
        page.set_default_timeout(1000 * PATIENCE_S)
        yield Chromium(page)
        browser.close()


@contextmanager
def firefox(program, folder):
    lines = (f"user_pref({json.dumps(pair)[1:-1]});\n" for pair in FIREFOX_PREFERENCES.items())
    (folder / "user.js").write_text("".join(lines))
    flags = ["--headless", "--no-remote", "--profile", folder, "--remote-debugging-port", "0"]
    with subprocess.Popen([program, *flags], stderr=subprocess.PIPE, text=True) as browser:
        try:
            found = (re.search(r"BiDi listening on (ws://\S+)", line) for line in browser.stderr)
            address = next(filter(None, found))[1]
            with connect(
                f"{address}/session",
                proxy=None,
                max_size=None,
                open_timeout=PATIENCE_S,
                ping_interval=None,
            ) as socket:
                yield Firefox(socket)
        finally:
            browser.terminate()
