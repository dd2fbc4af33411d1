import html
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.report.projects import AREA

BROWSER_NAMES = ("chromium", "chromium-browser", "google-chrome")
BROWSER = next(filter(None, map(shutil.which, BROWSER_NAMES)), None)
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
]
# An iframe has an exact width, whereas a headless window cannot be as narrow as a phone.
MEASURE_SCRIPT = """<script>onload = () => {
  document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument;
    page.querySelectorAll("details").forEach(element => element.open = true);
    const texts = [...page.querySelectorAll("svg text")];
    const clipped = texts.filter(text => {
      const box = text.getBoundingClientRect(), svg = text.ownerSVGElement.getBoundingClientRect();
      return box.left < svg.left - 1 || box.right > svg.right + 1
        || box.top < svg.top - 1 || box.bottom > svg.bottom + 1;
    });
    const size = text =>
      parseFloat(text.style.fontSize) * Math.hypot(text.getScreenCTM().a, text.getScreenCTM().b);
    return {
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      clipped: clipped.map(text => text.textContent),
      smallest: Math.min(...texts.map(size)),
      drawn: texts.map(text => text.textContent),
      scripts: page.scripts.length,
    };
  }));
}</script>"""

pytestmark = pytest.mark.skipif(BROWSER is None, reason="needs Chromium or Chrome on PATH")


def run_browser(tmp_path, *arguments):
    profile = f"--user-data-dir={tmp_path / 'profile'}"
    process = subprocess.run(
        [BROWSER, *FLAGS, profile, *arguments], capture_output=True, check=True
    )
    return process.stdout.decode()


def test_page_fits_phone_and_desktop_widths(full_page, tmp_path):
    source = html.escape(full_page.path.read_text(encoding="utf-8"))
    frames = [f'<iframe width="{width}" srcdoc="{source}"></iframe>' for width in (390, 1280)]
    outer = tmp_path / "outer.html"
    outer.write_text(f'<meta charset="utf-8">{MEASURE_SCRIPT}{"".join(frames)}', encoding="utf-8")
    body = re.search("<body>(.*)</body>", run_browser(tmp_path, "--dump-dom", outer.as_uri()), re.S)
    phone, desktop = json.loads(html.unescape(body[1]))
    for layout in (phone, desktop):
        assert (layout["overflow"], layout["clipped"], layout["scripts"]) == (0, [], 0)
        assert layout["smallest"] >= 7.5
        assert AREA in layout["drawn"]


def test_page_prints_on_two_to_six_pages(minimal_page, tmp_path):
    run_browser(tmp_path, f"--print-to-pdf={tmp_path / 'report.pdf'}", minimal_page.path.as_uri())
    assert 2 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "report.pdf").read_bytes())) <= 6
