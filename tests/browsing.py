"""Pages, as data and in headless Chromium."""

import base64
import json
import os
import re
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

HOSTILE = "</script><img src=x onerror=alert(1)><!--"


def data_of(page):
    def array(x):
        if "base64" not in x:
            return x
        return np.frombuffer(base64.b64decode(x["base64"]), x["type"]).reshape(x["shape"])

    text = page.html if hasattr(page, "html") else page.read_text(encoding="utf-8")
    return json.loads(re.search(r'id="data">(.*?)</script>', text, re.S)[1], object_hook=array)


def weights_of(maps):
    return (maps["roots"] / 255) ** 2


@contextmanager
def chromium():
    path = os.environ.get("ZHIMA_BROWSER") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("There is no chromium on PATH, and ZHIMA_BROWSER names none.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@contextmanager
def visiting(browser, path, **how):
    """The visit fails on any console message, error, dialog or request."""
    faults, url = [], path.as_uri()
    with browser.new_context(offline=True, **{"viewport": {"width": 1280, "height": 900}, **how}) as context:
        tab = context.new_page()
        tab.on("console", lambda x: faults.append(x.text))
        tab.on("pageerror", lambda x: faults.append(x.stack))
        tab.on("dialog", lambda x: (faults.append("a dialog"), x.dismiss()))
        tab.on(
            "request", lambda x: x.url == url or x.url.startswith(("data:", "blob:")) or faults.append(x.url)
        )
        tab.goto(url)
        assert not faults
        yield tab
    assert not faults
