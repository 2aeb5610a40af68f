"""The pages of `--html`, in Chromium, driven by real key presses."""

import base64
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest


class Browser:
    """One tab, over the DevTools protocol on a pair of pipes."""

    def __init__(self, profile):
        assert shutil.which("chromium"), "install chromium"
        flags = f"--headless --no-sandbox --disable-gpu --remote-debugging-pipe --user-data-dir={profile}"
        flags += " --disable-background-networking '--host-resolver-rules=MAP * ~NOTFOUND'"
        self.process = subprocess.Popen(
            ["sh", "-c", f"exec chromium {flags} 3<&0 4>&1 >/dev/null 2>&1"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ
            | {"HOME": str(profile), "TMPDIR": "/tmp"},  # Its sockets need a short path.
        )
        self.pending, self.events, self.session = b"", [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")
        self.resize(1040, 700)

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)

    def receive(self):
        while b"\0" not in self.pending:
            chunk = self.process.stdout.read1()
            assert chunk, "the browser has gone"
            self.pending += chunk
        message, self.pending = self.pending.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        self.process.stdin.write(
            json.dumps({"id": 1, "method": method, "params": params, **self.session}).encode()
            + b"\0"
        )
        self.process.stdin.flush()
        while "id" not in (message := self.receive()):
            pass
        return message["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, page):
        self.events.clear()
        self.call("Page.navigate", url=page.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()
        self.expect_quiet()

    def expect_quiet(self):
        assert self.seen("Runtime.exceptionThrown") + self.seen("Log.entryAdded") == []
        assert len(self.seen("Network.requestWillBeSent")) == 1  # The page itself.

    def value(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)[
            "result"
        ].get("value")

    def each(self, selector, expression="e.textContent"):
        return self.value(f"[...document.querySelectorAll({selector!r})].map(e => {expression})")

    def press(self, element, key, times=1):
        if element:
            self.value(f"document.getElementById({element!r}).focus()")
        codes = {"ArrowRight": 39, "ArrowDown": 40, "Home": 36, "End": 35}
        code = (codes | {"Tab": 9, "Enter": 13, "Escape": 27})[key]
        for kind in ["rawKeyDown", "keyUp"] * times:
            self.call("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=code)
        self.expect_quiet()

    def photograph(self, name):
        """Leaves a picture among the test's outputs."""
        self.value("document.activeElement.blur()")
        picture = base64.b64decode(self.call("Page.captureScreenshot")["data"])
        (Path(os.environ["TEST_UNDECLARED_OUTPUTS_DIR"]) / name).write_bytes(picture)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    tab = Browser(tmp_path_factory.mktemp("profile"))
    yield tab
    tab.process.terminate()
    tab.process.wait()


def kbt(*arguments):
    return subprocess.run(
        ["kbt", *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def test_the_slider_shows_the_librarys_values(browser, tmp_path):
    page = tmp_path / "page.html"
    kbt("explain", "--logits", "3,1,0.2", "--temperature", 1.7, "--html", page)
    browser.open(page)
    assert browser.each("#ladder td:last-child") == ["66.62 %", "20.54 %", "12.83 %"]
    assert browser.each("#value-entropy") == ["0.85918"]

    def picture():
        return browser.each(".bar", "e.offsetWidth") + browser.each("circle", "e.cy.baseVal.value")

    before = picture()
    browser.press("slider", "ArrowRight", 10)
    best, _, worst, entropy_dot, heat_dot = (
        new - old for new, old in zip(picture(), before, strict=True)
    )
    assert best < 0 < worst
    assert (
        entropy_dot < 0 < heat_dot
    )  # Down the page: entropy rises, and past its peak heat capacity falls.
    temperature = browser.value("row.states[slider.value].temperature")
    wanted = json.loads(
        kbt("explain", "--logits", "3,1,0.2", "--temperature", temperature, "--json")
    )
    assert float(browser.each("#value-heat_capacity")[0]) == pytest.approx(
        wanted["heat_capacity"], rel=1e-4
    )


def test_the_marker_meets_each_tokens_curve_at_its_probability(browser, tmp_path):
    kbt("explain", "--logits", "3,1,0.2", "--html", tmp_path / "page.html")
    browser.open(tmp_path / "page.html")
    browser.press("slider", "ArrowRight", 15)
    [at] = browser.each("#best .marker", "e.x1.baseVal.value")
    curves = browser.each("#best .curve", "[...e.points].map(p => [p.x, p.y])")
    heights = np.array([np.interp(at, *np.array(curve).T) for curve in curves])
    one, zero = curves[0][0][1], curves[2][0][1]  # At the coldest stop.
    wanted = [float(p.split()[0]) / 100 for p in browser.each("#ladder td:last-child")]
    assert (heights - zero) / (one - zero) == pytest.approx(wanted, abs=0.001)


@pytest.mark.parametrize(("unit", "gap"), [("kJ/mol", 6), ("J", 9.96323e-21)])
def test_a_physical_systems_slider_is_in_kelvin(browser, tmp_path, unit, gap):
    page = tmp_path / "page.html"
    kbt("explain", "--energies", f"0,{gap}", "--unit", unit, "--kelvin", 298, "--html", page)
    browser.open(page)
    browser.photograph("kelvin.png")
    assert browser.each("#temperature") == ["T = 298 K"]
    assert browser.each("#ladder td:last-child") == ["91.85 %", "8.15 %"]
    browser.press("slider", "End")
    assert browser.each("#temperature") == ["T = 1490 K"]


def test_real_rows_can_be_chosen_and_melt(browser, tmp_path):
    page = tmp_path / "page.html"
    kbt(
        "explain",
        "tests/data/gpt2/logits.npy",
        "--vocab",
        "tests/data/gpt2/vocab.json",
        "--top-p",
        0.9,
        "--html",
        page,
    )
    browser.open(page)
    first = browser.each(".token")
    browser.press("row", "ArrowDown", 4)
    assert browser.each(".token") != first
    assert browser.each("#cuts td")[0] == "top_p"
    browser.press("slider", "ArrowRight", 3)
    browser.resize(1040, 900)
    browser.photograph("explain.png")
    browser.resize(1040, 700)
    cut = browser.each("#cuts td")
    browser.press("slider", "End")
    assert browser.each("#cuts td") != cut and browser.each("#ladder .cut") == []
    assert float(browser.each(".rest td:last-child")[0].split()[0]) > 95
    browser.press("slider", "Home")
    assert float(browser.each("#ladder td:last-child")[0].split()[0]) > 95


@pytest.mark.parametrize("logits", ["5", "0,0,0", "1e30,0,-inf", "0,1e-30"])
def test_odd_rows_draw_without_error(browser, tmp_path, logits):
    kbt("explain", "--logits", logits, "--temperature", 0, "--html", tmp_path / "page.html")
    browser.open(tmp_path / "page.html")
    browser.press("slider", "End")
    assert len(browser.each("circle:not(#sigmoid *)")) == 2


def test_a_text_opens_step_by_step_by_keyboard_and_on_a_phone(browser, tmp_path):
    rows = ["tests/data/gpt2/logits.npy", "--vocab", "tests/data/gpt2/vocab.json", "--min-p", 0.2]
    kbt("explain", *rows, "--tokens", "tests/data/gpt2/labels.txt", "--html", tmp_path / "p.html")
    browser.resize(360, 640)
    browser.open(tmp_path / "p.html")
    assert browser.value("document.documentElement.scrollWidth <= innerWidth")
    assert browser.each("#step", "e.offsetHeight") == [0]
    browser.press(None, "Tab", 2)
    browser.press(None, "ArrowRight", 4)
    assert browser.each("#step-title") == ["Setting 1, step 5"]
    [[top, bottom]] = browser.each("#step", "(r => [r.top, r.bottom])(e.getBoundingClientRect())")
    assert 0 < top < bottom <= 641
    assert browser.each("#step", "e.scrollWidth <= e.clientWidth") == [True]

    for keys, temperature in (([], 1), (["Enter", "ArrowRight", "ArrowRight"], 1.5)):
        for key in keys:
            browser.press(None, key)
        wanted = json.loads(
            kbt("explain", *rows, "--row", 4, "--temperature", temperature, "--json")
        )
        assert len(browser.each("#ladder .kept")) == min(wanted["kept"], 10)
        shown = float(browser.each("#ladder td:nth-child(4)")[0].split()[0])
        assert shown == pytest.approx(100 * wanted["probabilities"][0], abs=0.03)
    browser.photograph("phone.png")
    browser.press(None, "Escape")
    assert browser.each("#step", "e.offsetHeight") == [0]
    browser.resize(1040, 700)
    browser.value("document.querySelector('.text span').click()")
    assert browser.each("#step-title") == ["Setting 1, step 1"]


HOSTILE = [
    "</script><script>window.ran=1</script>",
    "<!--<script>",
    "<img src=x onerror=window.ran=1>",
    "@BODY@&amp;",
]


def test_users_text_stays_text(browser, tmp_path):
    page, vocab, table = tmp_path / "page.html", tmp_path / "vocab.json", tmp_path / "table.csv"
    vocab.write_text(json.dumps({"model": {"vocab": {text: i for i, text in enumerate(HOSTILE)}}}))
    kbt("explain", "--logits", "4,3,2,1", "--vocab", vocab, "--html", page)
    browser.open(page)
    assert browser.each(".token") == [f'"{text}"' for text in HOSTILE]
    assert browser.value("window.ran") is None

    (tmp_path / "rows").write_text("4,3,2,1\n" * 4)
    text = ["--tokens", "0,1,2,3", "--prompt", "0,2", "--vocab", vocab]
    kbt("explain", tmp_path / "rows", *text, "--html", page)
    browser.open(page)
    assert browser.each(".text span") == HOSTILE
    assert browser.value("window.ran") is None

    table.write_text(f"{HOSTILE[0]},label\n1,{HOSTILE[1]}\n2,{HOSTILE[2]}\n")
    kbt("fit", table, "--html", page)
    browser.open(page)
    assert browser.each("#weights td")[0] == HOSTILE[0]
    assert browser.each("#legend span") == [f"○ {HOSTILE[1]}", f"● {HOSTILE[2]}"]
    assert browser.value("window.ran") is None


def test_the_boundary_runs_between_the_two_clusters(browser, tmp_path):
    kbt("fit", "tests/data/two_clusters.csv", "--html", tmp_path / "page.html")
    browser.open(tmp_path / "page.html")
    [[(ax, ay), (bx, by)]] = browser.each("#boundary", "[...e.points].map(p => [p.x, p.y])")

    def sides(selector):
        centres = browser.each(selector, "[e.cx.baseVal.value, e.cy.baseVal.value]")
        return [(bx - ax) * (y - ay) > (by - ay) * (x - ax) for x, y in centres]

    side = sides(".class0")[0]
    assert (sides(".class0"), sides(".class1")) == ([side] * 9, [not side] * 11)


def test_a_hotter_fit_keeps_its_boundary_and_pales(browser, tmp_path):
    model, page = tmp_path / "model.json", tmp_path / "page.html"
    table = tmp_path / "exam.csv"  # The manual's.
    rows = "study,sleep,passed 1,5,no 2,8,no 3,4,no 4,6,no 5,5,no 7,4,no 3,7,yes 4,9,yes 6,6,yes"
    table.write_text(f"{rows} 6,8,yes 8,5,yes 9,7,yes".replace(" ", "\n"))
    kbt("fit", table, "--save", model, "--html", page)
    browser.open(page)
    browser.resize(1040, 1080)
    browser.photograph("fit.png")
    browser.resize(1040, 700)
    boundary = browser.each("#boundary", "e.getAttribute('points')")
    for presses, temperature in [(0, 1), (20, 10)]:
        browser.press("slider", "ArrowRight", presses)
        assert browser.each("#boundary", "e.getAttribute('points')") == boundary
        # The shade under each point is that of the probability which the library gives it.
        predicted = kbt("predict", model, table, "--temperature", temperature, "--json")
        wanted = np.array([json.loads(line)["probability"] for line in predicted.splitlines()])
        loss = -np.log([*(1 - wanted[:6]), *wanted[6:]]).mean()
        assert float(browser.each("#loss")[0]) == pytest.approx(loss, rel=1e-3)
        [ends] = browser.each("#shade", "['x1', 'y1', 'x2', 'y2'].map(a => e[a].baseVal.value)")
        start, along = np.array(ends[:2]), np.subtract(ends[2:], ends[:2])
        centres = np.array(browser.each("circle", "[e.cx.baseVal.value, e.cy.baseVal.value]"))
        stops = (
            "[e.offset.baseVal, e.style.stopOpacity * (e.style.stopColor.includes('hot') ? 1 : -1)]"
        )
        shades = np.interp(
            (centres - start) @ along / (along @ along), *np.array(browser.each("stop", stops)).T
        )
        assert shades / 0.8 + 0.5 == pytest.approx(wanted, abs=0.01)
    browser.photograph("hot_fit.png")


def test_two_tokens_lie_on_their_sigmoid(browser, tmp_path):
    page = tmp_path / "page.html"
    for logits in ["2,0", "0,2"]:
        kbt("explain", "--logits", logits, "--html", page)
        browser.open(page)
        browser.press("slider", "ArrowRight", 12)
        [(x, y)] = browser.each("#sigmoid circle", "[e.cx.baseVal.value, e.cy.baseVal.value]")
        [curve] = browser.each("#sigmoid .curve", "[...e.points].map(p => [p.x, p.y])")
        assert np.interp(x, *np.array(curve).T) == pytest.approx(y, abs=0.1)
    browser.photograph("sigmoid.png")
    kbt("explain", "--logits", "0,2,1", "--html", page)
    browser.open(page)
    assert browser.each("#two", "e.offsetHeight") == [0]


def test_energy_means_the_same_on_both_pages(browser, tmp_path):
    row = ["explain", "--logits", "89,86.5,80", "--html", tmp_path / "page.html"]
    for more in [[], ["--tokens", "0"]]:
        kbt(*row, *more)
        browser.open(tmp_path / "page.html")
        browser.value("document.querySelector('.text span')?.click()")
        assert [float(e) for e in browser.each("#ladder td:nth-child(2)")] == [-89, -86.5, -80]


def test_more_features_are_drawn_along_their_log_odds(browser, tmp_path):
    (tmp_path / "table.csv").write_text("1,2,3,0\n2,1,0,1\n0,0,1,1\n3,3,3,0\n")
    kbt("fit", tmp_path / "table.csv", "--l2", 1, "--html", tmp_path / "page.html")
    browser.open(tmp_path / "page.html")
    assert len(browser.each("circle")) == 4
    assert browser.each("#boundary") == []
