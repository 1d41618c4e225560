"""Pages, as data and in headless Chromium."""

import base64
import json
import os
import re
import shutil
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

HOSTILE = "</script><img src=x onerror=alert(1)><!--"
PHONE, DESKTOP = {"width": 390, "height": 800}, {"width": 1280, "height": 900}


def data_of(page):
    def array(x):
        if "base64" not in x:
            return x
        return np.frombuffer(base64.b64decode(x["base64"]), x["type"]).reshape(x["shape"])

    text = page.html if hasattr(page, "html") else page.read_text(encoding="utf-8")
    return json.loads(re.search(r'id="data">(.*?)</script>', text, re.S)[1], object_hook=array)


def weights_of(maps):
    return (maps["roots"] / 255) ** 2


def masks_of(page):
    """Which keys XLNet's own two streams see: the others have a bias of minus infinity."""
    streams = zip(("content", "query"), data_of(page)["attention"][1:], strict=True)
    return {name: np.isfinite(maps["worked"]["0,0"]["bias"]) for name, maps in streams}


def card(tab, title):
    return tab.locator(f"section[aria-label='{title}']")


@contextmanager
def chromium():
    """One tab, as a new one starts a process, which takes longer than most pages."""
    path = os.environ.get("ZHIMA_BROWSER") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("There is no chromium on PATH, and ZHIMA_BROWSER names none.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield browser.new_page(offline=True, has_touch=True, permissions=["clipboard-read"])


@contextmanager
def visiting(tab, path, viewport=DESKTOP, color_scheme="light"):
    """The visit fails on any console message, error, dialog or request."""
    faults, url = [], path.as_uri()
    listeners = {
        "console": lambda x: faults.append(x.text),
        "pageerror": lambda x: faults.append(x.stack),
        "dialog": lambda x: (faults.append("a dialog"), x.dismiss()),
        "request": lambda x: x.url.startswith((url, "data:", "blob:")) or faults.append(x.url),
    }
    with ExitStack() as stack:
        for event in listeners.items():
            tab.on(*event)
            stack.callback(tab.remove_listener, *event)
        tab.set_viewport_size(viewport)
        tab.emulate_media(color_scheme=color_scheme)
        tab.goto(url)
        assert not faults
        yield tab
    assert not faults
