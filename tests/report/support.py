"""A small shop, and ways to read a report."""

import csv
import shutil
from contextlib import contextmanager

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright

from tests.support import missing

CHROMIUM = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
)
ODD_TITLE = "<img src=x onerror=alert(1)> & co"
PRODUCTS = pl.DataFrame(
    {
        "item": [f"p{n}" for n in range(200)],
        "title": [ODD_TITLE, *(f"Product {n}" for n in range(1, 200))],
        "price": [round(1 + (n * 37 % 200) ** 1.5 / 50, 2) for n in range(200)],
        "tags": [f"t{n % 3}" + "|sale" * (n % 4 == 0) for n in range(200)],
    }
)


def shop_frame(events=6000):
    """Half of the purchases are of a shopper's few favourites."""
    random = np.random.default_rng(0)
    users = random.integers(150, size=events)
    favourites = (users * 7 + random.integers(4, size=events)) % 200
    items = np.where(random.random(events) < 0.5, favourites, (200 * random.random(events) ** 3).astype(int))
    return pl.DataFrame(
        {
            "user": [f"shopper{user}" for user in users],
            "item": [f"p{item}" for item in items],
            "timestamp": 1_700_000_000 + 120 * np.arange(events),
            "ctx_device": [("phone", "desk", "<b>tv</b>", None)[n] for n in random.integers(4, size=events)],
        }
    )


def table(folder, name):
    with (folder / "tables" / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@contextmanager
def browser_page(path):
    """The page must fetch nothing, and give the browser no cause to complain."""
    if not (chromium := shutil.which("chromium")):
        missing("chromium is not on PATH")
    requests, complaints = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM.split())
        page = browser.new_page(offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(path.as_uri())
        yield page
    assert ([url for url in requests if not url.startswith("data:")], complaints) == ([path.as_uri()], [])
