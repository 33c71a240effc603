"""An eval's page, in a real browser."""

import pytest

from support.needs import chromium
from turnfold import Agent
from turnfold.evals import Case, Report, backtest, evaluate
from turnfold.evals.page import page_of
from turnfold.testing import ScriptedModel, call

pytestmark = pytest.mark.slow

MARKUP = "</script><img id=x src=x.png onerror=window.ran=1> $data"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    """Open a result's page. It must raise no error, and ask for nothing but itself."""
    page, path, trouble = browser.new_page(offline=True), tmp_path / "page.html", []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda sent: sent.url == path.as_uri() or trouble.append(sent.url))

    def open_page(result):
        path.write_text(page_of(result), encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert trouble == []


def find(order: int) -> str:
    return "lost"


def refund(order: int) -> str:
    return "paid"


def agent_that_refunds(orders, words="Done."):
    def reply(request):
        order, steps = int(request.messages[0].text), len(request.messages) // 2
        return [
            call("find", order=order),
            call("refund", order=order) if order in orders else words,
            words,
        ][steps]

    return Agent(ScriptedModel(reply), name="shop", tools=[find, refund])


def report_of(agent, id="order {}"):
    cases = [Case(id.format(number), str(number)) for number in range(10)]
    return evaluate(agent, cases, [lambda it: len(it.calls) == 2], real_tools="all")


def test_it_says_how_much_worse_on_which_cases_and_where_the_transcripts_part(show):
    before, now = (report_of(agent_that_refunds(it)) for it in (range(9), [0, 9]))
    page = show(now.against(before))
    assert page.text_content(
        "#verdict"
    ) == "Worse by 0.70" and "2% of the time" in page.text_content("#sureness")
    assert page.text_content("#tally") == "8 worse · 1 better · 1 the same"
    assert page.locator(".row .id").all_text_contents()[-3:] == ["order 8", "order 9", "order 0"]
    track, dot = (page.locator(f"#plots {it}").first.bounding_box() for it in (".track", ".dot"))
    assert (dot["x"] + dot["width"] / 2 - track["x"]) / track["width"] == pytest.approx(
        0.9, abs=0.01
    )

    page.get_by_role("option", name="order 8").click()
    assert page.locator(".parting").all_text_contents() == ["Step 2 is the first that differs"] * 2
    after = ".parting + .entry > :nth-child(2)"
    assert page.locator(after).all_text_contents() == ['{"order":8}', "Done."]
    page.keyboard.press("ArrowDown")
    page.reload()
    assert page.locator(after).all_text_contents() == ["Done.", '{"order":9}']


@pytest.mark.parametrize(
    ("now", "before", "verdict"),
    [
        ([[1]] * 6, [[0]] * 6, "Better by 1.00"),
        ([[1]] * 5 + [[0]], [[1]] * 6, "No clear change"),
        ([[None]] * 6, [[1]] * 6, "No verdict"),
        ([[1, 0]] * 6, None, "Scores 0.50"),
        ([[None]], None, "Too little was scored"),
    ],
)
def test_each_verdict(show, now, before, verdict):
    now, before = (it and Report.from_scores(dict(enumerate(it))) for it in (now, before))
    assert show(now.against(before) if before else now).text_content("#verdict") == verdict


def test_a_backtests_changes_are_side_by_side(show):
    logs = [trial.events for trial in report_of(agent_that_refunds([3])).trials]
    page = show(backtest(agent_that_refunds([], "No."), logs))
    assert page.locator(".change .entry > :nth-child(2)").all_text_contents() == [
        '{"order":3}',
        "No.",
    ]


def test_markup_stays_text_on_a_phone_in_the_dark(show):
    before, now = (report_of(agent_that_refunds([], it), MARKUP + "{}") for it in ("Hi.", MARKUP))
    page = show(now.against(before))
    assert page.locator(".parting + .entry p").all_text_contents() == ["Hi.", MARKUP]
    assert page.locator("#x").count() == 0 and page.evaluate("window.ran") is None
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(13, 16, 22)"
