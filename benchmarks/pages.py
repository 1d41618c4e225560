"""The page of BERT-base for 128 tokens, in headless Chromium with no GPU."""

import shutil
import statistics
from pathlib import Path

from playwright.sync_api import sync_playwright

import zhima
from benchmarks.measuring import timed
from benchmarks.pretraining import wikitext

CHOOSE = """async (select, index) => {
  const began = performance.now();
  select.selectedIndex = index;
  select.dispatchEvent(new Event("change"));
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  return performance.now() - began;
}"""


def run(data: Path, scratch: Path) -> None:
    if not (browser := shutil.which("chromium")):
        print("  Skipped: there is no chromium on PATH.")
        return
    text, path = wikitext(data)[0].read_text(encoding="utf-8")[:2000], scratch / "page.html"
    zhima.load("google-bert/bert-base-uncased", device="cpu").inspect(text, truncate=128).save(path)
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=browser, args=["--disable-gpu"]).new_page(
            offline=True
        )
        seconds = timed(lambda: tab.goto(path.as_uri()))[0]
        waits = [tab.get_by_label("Head", exact=True).evaluate(CHOOSE, i % 12) for i in range(1, 13)]
    print(
        f"  {path.stat().st_size / 1e6:.1f} MB; opens in {seconds:.1f} s; another head takes "
        f"{statistics.median(waits):.0f} ms, and at most {max(waits):.0f}"
    )
