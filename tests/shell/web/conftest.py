import uuid
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from support.console import Desk, by_cookie
from support.needs import chromium
from support.web import CALLERS, Shop, User, authenticate, serving
from turnfold.web import create_app


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    shop, store = Shop(), tmp_path_factory.mktemp("web") / "web.db"
    app = create_app(shop.agent(), store=store, authenticate=authenticate, client_tools=True)
    with serving(app) as url:
        users = {name: User(url, name) for name in (*CALLERS, "stranger")}
        yield SimpleNamespace(url=url, shop=shop, store=store, **users)
        for user in users.values():
            user.close()


@pytest.fixture
def site(shared_site):
    """The shop's app, and a client for each user."""
    shared_site.shop.gate.clear()
    shared_site.shop.refunds.clear()
    yield shared_site
    shared_site.shop.gate.set()


@pytest.fixture
def id():
    return uuid.uuid4().hex


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with chromium() as launched:
        yield launched


@pytest.fixture
def new_context(browser):
    """No page may raise an error, run into its policy, or ask another host for anything."""
    contexts, trouble = [], []

    def new(url, **options):
        contexts.append(context := browser.new_context(**options))
        context.on("weberror", lambda it: trouble.append(it.error))
        context.on("console", lambda it: "Failed to load" in it.text or trouble.append(it.text))
        context.on("request", lambda it: it.url.startswith(url) or trouble.append(it.url))
        return context

    yield new
    for context in contexts:
        context.close()
    assert not trouble


@pytest.fixture
def desk(tmp_path, browser, new_context):
    shop, store = Shop(), tmp_path / "shop.db"
    app = create_app(shop.agent(), store=store, authenticate=by_cookie, console=True)
    with serving(Starlette(routes=[Mount("/shop/agent", app)])) as url:
        yield Desk(url + "/shop/agent", shop, store, new_context)
        shop.gate.set()
        for context in browser.contexts:  # or the server would wait for their streams
            context.close()
