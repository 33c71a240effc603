"""Fixtures that tests of any area may use."""

from support.stores import any_store, postgres_url, store_location, store_process  # noqa: F401
