import uuid
from types import SimpleNamespace

import pytest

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
