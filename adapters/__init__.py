"""The outside world: models, stores, tools and executors, each behind a small Protocol."""

from .stores import LogInfo, Store, StoreError
from .stores.opening import open_store

__all__ = ["LogInfo", "Store", "StoreError", "open_store"]
