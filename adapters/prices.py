"""What a model call costs: by the user's own prices, or else by the genai-prices package."""

from collections.abc import Iterable, Mapping
from decimal import Decimal, InvalidOperation
from functools import cache
from importlib.util import find_spec

from attrs import field, frozen

from turnfold.core.values.config import ModelSpec
from turnfold.core.values.exchange import Fault, Response, Usage

from .models import Model

Dollars = Decimal | int | float | str

_MILLION = 1_000_000
# Our providers' names, where genai-prices has others.
_PROVIDERS = {
    "openai-responses": "openai",
    "gemini": "google",
    "vertex": "google",
    "bedrock": "aws",
}
_UNLISTED = ("local", "ollama")


def dollars(value: Dollars) -> Decimal:
    """A float is read as it was written, so 0.1 is a dime."""
    try:
        if (
            not isinstance(value, bool)
            and (amount := Decimal(str(value))).is_finite()
            and amount >= 0
        ):
            return amount
    except InvalidOperation:
        pass
    raise ValueError(f"expected an amount of dollars, not {value!r}")


def optional_dollars(value: Dollars | None) -> Decimal | None:
    return None if value is None else dollars(value)


@frozen
class Price:
    """Dollars for a million tokens. Cached tokens cost what other input does, unless given."""

    input: Decimal = field(converter=dollars)
    output: Decimal = field(converter=dollars)
    cache_read: Decimal | None = field(default=None, converter=optional_dollars, kw_only=True)
    cache_write: Decimal | None = field(default=None, converter=optional_dollars, kw_only=True)


class Prices:
    def __init__(self, given: Mapping[str, Price] | None = None) -> None:
        self._given = dict(given or {})
        if not all(
            isinstance(name, str) and isinstance(it, Price) for name, it in self._given.items()
        ):
            raise TypeError('prices is a mapping such as {"provider:name": Price(3, 15)}')

    def over(self, others: "Prices | None") -> "Prices":
        return self if others is None else Prices(others._given | self._given)

    def cost(self, model: ModelSpec, answer: Response | Fault) -> Decimal | None:
        if not self._given and model.dialect is None:  # no provider's, so in no list
            return None
        usage = getattr(answer, "usage", None)
        if usage is None or (isinstance(answer, Fault) and not usage.total_tokens):
            return None
        price = self._given.get(str(model))
        return _listed(model, usage) if price is None else _at(price, usage)

    def require(self, models: Iterable[Model]) -> None:
        for spec in (model.spec for model in models):
            if str(spec) not in self._given and _listed(spec, Usage(1, 1)) is None:
                advice = "" if _has_list() else ", or install `turnfold[prices]`"
                given = f'give prices={{"{spec}": Price(input, output)}}{advice}'
                raise ValueError(f"max_cost needs the price of {spec}: {given}")


def _at(price: Price, usage: Usage) -> Decimal:
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    total = (
        max(usage.input_tokens - read - written, 0) * price.input
        + read * (price.input if price.cache_read is None else price.cache_read)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + usage.output_tokens * price.output
    )
    return total / _MILLION


@cache
def _has_list() -> bool:
    return find_spec("genai_prices") is not None


_unknown: set[tuple[str, str]] = set()  # models that the list has been searched for in vain


def _listed(model: ModelSpec, usage: Usage) -> Decimal | None:
    name = (_PROVIDERS.get(model.provider, model.provider), model.name)
    if model.dialect is None or model.provider in _UNLISTED or name in _unknown or not _has_list():
        return None
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    try:
        return genai_prices.calc_price(counts, model.name, provider_id=name[0]).total_price
    except LookupError:
        _unknown.add(name)
    except ValueError:  # counts that do not add up
        pass
    return None
