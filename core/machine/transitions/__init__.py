"""How each kind of event changes the state. `reducer.py` says which of them can happen when."""

from attrs import frozen


@frozen
class Impossible:
    """What a transition gives in place of a state, if its event cannot happen."""

    reason: str
