"""The list of faults, and the search for a seed that shows one."""

from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

from ..cluster import Cluster
from ..run import Failed, simulate


class Planted(NamedTuple):
    plant: Callable
    promise: str
    symptom: str
    among: str | None  # the feature that a seed needs


PLANTED: dict[str, Planted] = {}


def found_as(promise, symptom, among=None):
    def register(plant):
        name = promise if isinstance(promise, str) else f"promise {promise}"
        PLANTED[plant.__name__] = Planted(plant, name, symptom, among)
        return plant

    return register


def _may_show(among, features):
    return among in features if among else "two apps" not in features


def hunt(name, seeds):
    """The first of these seeds that shows the fault's own symptom, or None."""
    plant, promise, symptom, among = PLANTED[name]
    try:
        plant(lambda *target: mock.patch.object(*target).start())
        for seed in (it for it in seeds if _may_show(among, Cluster(it).features)):
            try:
                simulate(seed)
            except Failed as failure:
                if any(it.startswith(promise) and symptom in it for it in failure.problems):
                    return seed
        return None
    finally:
        mock.patch.stopall()
