"""Opening a local page in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess
import tempfile

import pytest

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def run_chromium(page, *arguments):
    """Open the file `page` in the browser, and return its standard output."""
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        assert not os.environ.get("CI"), "CI must have Chromium on its PATH"
        pytest.skip("there is no Chromium on PATH")
    sandbox_flags = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [program, *_FLAGS, *sandbox_flags, f"--user-data-dir={profile}", *arguments, page.as_uri()]
        return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout


def measure_pages(pages, widths, function, directory):
    """Evaluate the JavaScript `function` of a window on each page at each width. Return {name: {width: value}}.

    Each page is shown in a frame, because a window cannot be as narrow as a phone, and a report allows no script.
    """
    frames = [
        f'<iframe name="{name}" width="{width}" height="800" srcdoc="{html.escape(page)}"></iframe>'
        for name, page in pages.items()
        for width in widths
    ]
    script = f"""onload = () => {{
        const results = {{}};
        for (const frame of document.querySelectorAll("iframe"))
            (results[frame.name] ??= {{}})[frame.width] = ({function})(frame.contentWindow);
        document.body.innerHTML = "<pre></pre>";
        document.querySelector("pre").textContent = JSON.stringify(results);
    }}"""
    harness = directory / "harness.html"
    harness.write_text(f'<meta charset="utf-8"><body>{"".join(frames)}<script>{script}</script>', encoding="utf-8")
    dom = run_chromium(harness, "--hide-scrollbars", "--dump-dom")
    results = json.loads(html.unescape(re.search(r"<body><pre>(.*)</pre>", dom, re.DOTALL)[1]))
    return {name: {int(width): value for width, value in values.items()} for name, values in results.items()}
