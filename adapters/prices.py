"""What a model call costs: by the user's own prices, by its reply, or by genai-prices.

A cost is right, or it is None.
"""

from collections.abc import Iterable, Mapping
from decimal import Decimal, InvalidOperation
from functools import cache
from importlib.util import find_spec
from types import ModuleType
from typing import Any, cast

from attrs import asdict, field, frozen

from turnfold.core.providers.shapes import camel_case, word
from turnfold.core.values.config import ModelSpec
from turnfold.core.values.exchange import NO_RECEIPT, Fault, Receipt, Response, Usage
from turnfold.core.values.jsontext import parse

from .models import Model, meanwhile

Dollars = Decimal | int | float | str

_MILLION = 1_000_000
# Our providers' names, where genai-prices has others.
_PROVIDERS = {
    "openai-chat": "openai",
    "openai-responses": "openai",
    "azure-chat": "azure",
    "gemini": "google",
    "vertex": "google",
    "bedrock": "aws",
}
_UNLISTED = ("local", "ollama")
_USUAL_TERMS = (
    *("auto", "default", "standard", "standard_only", "on_demand", "unspecified"),
    *("global", "not_available"),
)
_MEDIA = ("audio", "image", "video")
# These cost what text does, unless the list has a price for them.
_AS_TEXT = tuple(f"{at}_{kind}" for at in ("input", "cache") for kind in _MEDIA)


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

    def expect(self, model: ModelSpec) -> None:
        """The list is slow to load, so have that done while this model's call is in flight."""
        if _may_be_listed(model) and str(model) not in self._given:
            meanwhile.add(_price_list)

    def cost(self, model: ModelSpec, answer: Response | Fault) -> Decimal | None:
        usage, receipt = answer.usage, answer.receipt
        if isinstance(answer, Fault) and not usage.total_tokens:
            return None
        if self._given and (price := self._given.get(str(model))):
            return _at(price, usage)
        if receipt.cost is not None or not _may_be_listed(model):
            return receipt.cost
        if not usage.total_tokens:  # the reply does not say what it used
            return None
        # An Azure deployment may have any name, even that of another model.
        served = answer.model if isinstance(answer, Response) and "azure" in model.provider else ""
        return _listed(model, usage, receipt, served)

    def require(self, models: Iterable[Model]) -> None:
        for spec in (model.spec for model in models):
            if str(spec) in self._given:
                continue
            if not _may_be_listed(spec) or _listed(spec, Usage(1, 1), NO_RECEIPT) is None:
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


def _may_be_listed(model: ModelSpec) -> bool:
    return model.dialect is not None and model.provider not in _UNLISTED and _has_list()


def _price_list() -> ModuleType:
    import genai_prices

    return genai_prices


_unknown: set[tuple[str, str]] = set()  # models that the list has been searched for in vain


def _listed(model: ModelSpec, usage: Usage, receipt: Receipt, served: str = "") -> Decimal | None:
    """None if the list lacks the model, or a price for any unit or term of this call."""
    provider, name = _PROVIDERS.get(model.provider, model.provider), served or model.name
    if (provider, name) in _unknown:
        return None
    units, terms = _with_settings(model, usage, receipt)
    # The list would not guess how much of the cache was audio, say.
    counts = {f"cache_{kind}_read_tokens": 0 for kind in _MEDIA} | asdict(usage)

    def calculate(units: Mapping[str, int], terms: Mapping[str, str]) -> Any:
        used = _price_list().Usage(**{**counts, **units})
        return _price_list().calc_price(used, name, provider_id=provider, price_context=terms)

    try:
        usual = calculate({}, {})
        if not (units or terms):
            return cast(Decimal, usual.total_price)
        if not all(_is_priced(unit, usual.model_price) for unit in units):
            return None
        for key, term in terms.items():  # it passes over a term that it does not know
            if calculate({}, {key: term}).model_price == usual.model_price:
                return None
        return cast(Decimal, calculate(units, terms).total_price)
    except LookupError:
        _unknown.add((provider, name))
    except ValueError:  # counts that do not add up
        pass
    return None


def _is_priced(unit: str, prices: object) -> bool:
    key = unit.replace("_tokens", "_mtok") if unit.endswith("_tokens") else f"{unit}_kcount"
    return unit.startswith(_AS_TEXT) or getattr(prices, key, None) is not None


def _with_settings(
    model: ModelSpec, usage: Usage, receipt: Receipt
) -> tuple[dict[str, int], dict[str, str]]:
    """A call's units, and its unusual terms. Where its reply is silent, they are as asked for."""
    settings, units = camel_case(parse(model.settings)), dict(receipt.units)
    lifetime = word(settings, "cacheControl", "ttl") or word(settings, "promptCacheOptions", "ttl")
    if lifetime.endswith("h") and usage.cache_write_tokens:
        units.setdefault(f"cache_write_{lifetime}_tokens", usage.cache_write_tokens)
    asked = {
        "service_tier": word(settings, "serviceTier") or word(settings, "serviceTier", "type"),
        "speed": word(settings, "speed"),
        "inference_geo": word(settings, "inferenceGeo"),
    }
    terms = {name: term.lower() for name, term in (asked | dict(receipt.terms)).items() if term}
    return units, {name: term for name, term in terms.items() if term not in _USUAL_TERMS}
