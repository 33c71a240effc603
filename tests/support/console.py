"""Using the console in a browser."""

from playwright.sync_api import expect

from support.web import CALLERS, User, authenticate

PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}


def send(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def shows(page, *messages):
    """These, once each, and nothing else: no draft and nothing queued."""
    expect(page.locator(".message:visible")).to_have_text(list(messages))
    expect(page.locator("#draft")).to_be_hidden()
    expect(page.locator("#status")).to_be_empty()


def by_cookie(request):
    return CALLERS.get(request.cookies.get("user")) or authenticate(request)


class Desk:
    """The shop's app with its console, behind a login."""

    def __init__(self, url, shop, store, new_context):
        self.url, self.shop, self.store, self._new_context = url, shop, store, new_context

    def open(self, user, fragment="", **options):
        context = self._new_context(self.url, **options)
        context.add_cookies([{"name": "user", "value": user, "url": self.url}])
        page = context.new_page()
        page.goto(self.url + fragment)  # with no slash at the end, as people type it
        return page

    def ask(self, user, id, content):
        with User(self.url, user) as client:
            return client.ask(id, content)

    def post(self, user, id, route, **body):
        with User(self.url, user) as client:
            return client.post(f"/conversations/{id}/{route}", json=body).raise_for_status()
