import json
import os
import subprocess
from itertools import takewhile
from pathlib import Path

from playwright.sync_api import expect

from tests.support.processes import SAYSO, STANDINS


def test_the_demo_stays_up_with_its_console_and_then_leaves_nothing(browser, tmp_path):
    command = [*SAYSO, "demo", "--ui", "--json", *STANDINS]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as demo:
        try:
            report = json.loads("".join(takewhile("}\n".__ne__, demo.stdout)) + "}")
            with browser.new_context() as context:
                (page := context.new_page()).goto(report["consoles"]["runner"])
                expect(page.locator(".case")).to_contain_text("must not use Postgres")
        finally:
            demo.terminate()
    assert (demo.returncode, Path(report["dir"]).exists()) == (0, False)
