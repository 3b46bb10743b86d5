"""report.html in headless Chromium."""

import os
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

import counterleak

MARKUP = '<img src="x.png" onerror="document.title=1">{{ 7*7 }}</style><script>1</script>'
LONG = "a_very_long_column_name" * 6


@pytest.fixture(scope="module")
def browser():
    path = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if path is None and not os.environ.get("REQUIRE_BROWSER"):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def report(train):
    table = train.rename(columns={"age": MARKUP, "debt": LONG, "job": "métier 職業"})
    table["outcome"] = table.outcome.replace("approved", MARKUP)
    config = {"decision": {"favourable": MARKUP}, "limits": {"max_auc": 0.6}}
    return counterleak.audit(
        "logistic",
        table,
        target="outcome",
        config=config,
        group=MARKUP,
        quasi_identifiers=[MARKUP, LONG],
    )


@pytest.fixture
def page(browser, report, tmp_path):
    report.save(tmp_path)
    page = browser.new_page(offline=True)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto((tmp_path / "report.html").as_uri())
    yield page
    page.close()
    assert (len(requests), complaints) == (1, [])


def test_it_opens_with_the_finding_then_the_advice_then_the_evidence(page, report):
    recognised = round(100 * report.findings.membership.headline.tpr_at_1pct_fpr.value)
    assert re.fullmatch(
        rf"With \d explanations? and \d+ predictions per person, an outsider recognises "
        rf"{recognised} of 100 training members, and wrongly flags 1 of 100 others\.",
        page.inner_text(".lead"),
    )
    assert "It rejects" in page.inner_text("#finding")
    assert page.eval_on_selector_all("main > *", "parts => parts.map(part => part.id)") == [
        "finding",
        "limits",
        "advice",
        "membership",
        "exposure",
        "distributions",
        "controls",
        "extraction",
        "quality",
        "settings",
        "signature",
    ]
    assert report.run.inputs[0].sha256 in page.inner_text("#settings")


def test_users_names_and_labels_stay_text(page):
    assert page.locator("img, script").count() == 0
    assert MARKUP in page.inner_text("#finding")
    assert MARKUP in page.inner_text("#settings")
    assert "métier 職業" in page.inner_text("#settings")


def test_the_roc_chart_has_log_axes_and_the_leading_attacks(page):
    chart = page.locator("#membership figure > svg").first
    assert chart.locator("polyline").count() == 4 + 1
    one, ten, hundred = (
        float(chart.get_by_text(tick, exact=True).first.get_attribute("x"))
        for tick in ("1%", "10%", "100%")
    )
    assert ten - one == pytest.approx(hundred - ten, abs=0.2)
    assert page.locator("#extraction figure polygon").count() == 2 * 3 * 2


@pytest.mark.parametrize("width", [320, 375, 1280])
def test_nothing_spills_sideways(page, width):
    page.set_viewport_size({"width": width, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    lead = page.locator(".lead").bounding_box()
    assert lead["y"] + lead["height"] < 700


def test_it_prints_whole_on_a_few_pages(page):
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 670, "height": 1000})
    assert page.evaluate("document.documentElement.scrollWidth") <= 670
    assert 2 <= len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="A4"))) <= 12
