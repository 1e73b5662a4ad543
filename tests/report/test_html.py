"""The page for a reviewer, as headless Chromium lays it out."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from reviewing import IMPORT, SHOP, notebook, traced
from support import COMMAND, project

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")

MARKUP = "</td></pre><img src=x onerror=alert(1)><script>alert(1)</script>&amp;"
ODD_NAME = '<b>é"&.py'
FILES = {
    **SHOP,
    ODD_NAME: IMPORT + traced("f", f"return x.numpy()  # {MARKUP} {'long' * 80}"),
    "book.ipynb": notebook(
        "!ls", f"import random\n{IMPORT}" + traced("f", "return x + random.random()")
    ),
    "old.py": "print 'x'\n",
}
# The page allows no script, so a second page looks at it through a frame.
PROBE = """\
<body><iframe src="report.html" width="1200" height="800"></iframe><script>
onload = () => {
  const frame = document.querySelector("iframe"), page = frame.contentDocument;
  const all = (selector, top = page) => [...top.querySelectorAll(selector)];
  const texts = (selector, top) => all(selector, top).map(each => each.textContent.trim());
  const box = selector => page.querySelector(selector)?.getBoundingClientRect();
  const overflow = () => page.documentElement.scrollWidth - page.documentElement.clientWidth;
  const seen = {
    title: page.title,
    totals: all("#totals tr").slice(1).map(row => texts("th, td:not(.about)", row)),
    skipped: texts("#skipped li"),
    findings: all(".finding").map(top => ({
      heading: texts("h3 > *", top), fault: texts("mark", top), chain: texts(".chain li", top),
      fix: texts(".fix", top)[0], old: texts(".code.old", top), new: texts(".code.new", top),
    })),
    old: box(".code.old"), new: box(".code.old ~ .code.new"),
    outside: all("script, img, link, iframe, [src], [href]:not([href^='#'])").length,
    loaded: frame.contentWindow.performance.getEntriesByType("resource").length,
    overflow: [overflow()],
  };
  frame.width = 400;
  frame.getBoundingClientRect();
  seen.overflow.push(overflow());
  page.querySelector("#only-tensor-lookup")?.click();
  seen.filtered = all("h2, .rule").filter(each => each.offsetHeight).map(each => each.textContent);
  document.body.textContent = JSON.stringify(seen);
};
</script></body>"""


def rendered(files, code):
    with project(files) as folder:
        done = subprocess.run([COMMAND, "check", "--format", "html"], capture_output=True)
        assert done.returncode == code
        Path("report.html").write_bytes(done.stdout)
        Path("probe.html").write_text(PROBE)
        flags = [
            "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
            "--disable-background-networking", "--disable-component-update",
            "--allow-file-access-from-files", f"--user-data-dir={folder / 'profile'}", "--dump-dom",
        ]  # fmt: skip
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            flags.append("--no-sandbox")  # it does not start as root otherwise
        dom = subprocess.run(
            [CHROMIUM, *flags, (folder / "probe.html").as_uri()], capture_output=True, timeout=180
        )
    body = re.search("<body>(.*)</body>", dom.stdout.decode(), re.S)
    assert body, dom.stderr
    return json.loads(html.unescape(body[1]))


@pytest.fixture(scope="module")
def page():
    return rendered(FILES, 1)


def test_totals_by_rule(page):
    assert page["title"] == "graphsafe: 5 findings in 5 files"
    assert page["totals"] == [
        ["numpy-on-tensor", "3", "3", "0", "0"],
        ["frozen-random", "1", "0", "1", "0"],
        ["tensor-lookup", "1", "1", "0", "0"],
        ["all", "5", "4", "1", "0"],
    ]
    assert page["skipped"][0].startswith("old.py: syntax error")


def test_a_finding_has_its_chain_and_its_own_diff(page):
    lookup, total = page["findings"][2:4]
    assert lookup["heading"] == ["helpers.py:5:12", "tensor-lookup", "safe fix"]
    assert lookup["fault"] == ["account in BLOCKED"]
    assert lookup["chain"] == ["Dataset.filter main.py:12", "is_blocked helpers.py:4"]
    assert lookup["old"] == ["return account in BLOCKED"]
    assert "def _contains(items, key):" in lookup["new"]
    assert list(filter(None, total["new"])) == [IMPORT.strip(), "return tf.reduce_sum(prices)"]


def test_a_notebook_shows_its_cell_as_code(page):
    finding = page["findings"][1]
    assert finding["heading"][0] == "book.ipynb:cell 3:7:16"
    assert finding["old"] == ["return x + random.random()"]
    assert finding["fix"].startswith("Unsafe fix: the type of an operand")


def test_old_and_new_stand_side_by_side_and_fit_the_window(page):
    old, new = page["old"], page["new"]
    assert old["top"] == new["top"] and old["right"] <= new["left"]
    assert old["width"] == pytest.approx(new["width"], abs=1) and old["width"] > 400
    assert page["overflow"] == [0, 0]


def test_names_and_code_stay_text_and_nothing_is_loaded(page):
    finding = page["findings"][0]
    assert finding["heading"][0].startswith(ODD_NAME)
    assert MARKUP in finding["old"][0] and MARKUP in "".join(finding["new"])
    assert (page["outside"], page["loaded"]) == (0, 0)


def test_choosing_a_rule_hides_the_others(page):
    assert page["filtered"] == ["Skipped", "helpers.py", "tensor-lookup"]


def test_a_clean_project():
    page = rendered({"a.py": IMPORT}, 0)
    assert (page["title"], page["findings"]) == ("graphsafe: No findings in 1 file", [])
