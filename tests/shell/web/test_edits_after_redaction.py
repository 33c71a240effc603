"""A redaction stops a chat protocol from editing only the messages that it has changed."""

import asyncio
from contextlib import closing

from turnfold.adapters import open_store

from .test_edit_and_retry import ai_sdk


def test_only_a_message_that_no_redaction_has_changed_can_be_edited(site, id):
    def after(*lines):
        ai_sdk(site.ada, id, *lines).raise_for_status()
        return site.ada.settled(id)

    def redact(text):
        with closing(open_store(site.store)) as store:
            assert asyncio.run(store.redact(id, lambda it: it.replace(text, "***")))

    first, second = ("1", "pin 9876x"), ("2", "word 5432y")
    after(first), after(first, second), after(first, second, ("3", "five hundred"))
    redact("9876x"), redact("5432y")
    edited = after(first, second, ("3", "fifty"))
    assert "fifty" in str(edited) and "five hundred" not in str(edited)
    assert after(first, second)["seq"] == after(first)["seq"] == edited["seq"]
