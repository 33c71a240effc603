"""The eval of the local models: 20 tasks in a small shop, in which no fact can be guessed.

From this folder, with the extra `local`:  turnfold eval shop_tasks:smollm2

A task passes if the model makes every call that it needs, changes nothing else, and gives the
facts in its answer. Needless look-ups are forgiven.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from turnfold import Agent, model
from turnfold.evals import Case, Report, Trial, evaluate

Call = tuple[str, dict[str, Any]]

_ORDERS = {
    1042: {"product": "kettle", "arrives": "Thursday", "customer_id": "C71"},
    1043: {"product": "teapot", "arrives": "Monday", "customer_id": "C28"},
    2210: {"product": "toaster", "arrives": "Saturday", "customer_id": "C55"},
    3307: {"product": "blender", "arrives": "Tuesday", "customer_id": "C94"},
}
_CUSTOMERS = {
    "C71": {"name": "Amara", "city": "Lisbon", "email": "am4@example.com"},
    "C28": {"name": "Jonas", "city": "Oslo", "email": "jb9@example.com"},
    "C55": {"name": "Priya", "city": "Dublin", "email": "pk2@example.com"},
    "C94": {"name": "Mateo", "city": "Quito", "email": "mr6@example.com"},
}
_STOCK = {"kettle": 37, "teapot": 12, "toaster": 58, "blender": 84}
_DEGREES = {"Lisbon": 23, "Oslo": 6, "Dublin": 14, "Quito": 19}


def _find(records: dict[Any, Any], kind: str, key: object) -> Any:
    if key not in records:
        raise LookupError(f"there is no {kind} {key}")
    return records[key]


def lookup_order(order_id: int) -> Any:
    """Look up an order: its product, when it arrives and its customer's id."""
    return _find(_ORDERS, "order", order_id)


def lookup_customer(customer_id: str) -> Any:
    """Look up a customer's name, city and email address."""
    return _find(_CUSTOMERS, "customer", customer_id)


def check_stock(product: str) -> Any:
    """Count the units of a product in the warehouse."""
    return _find(_STOCK, "product", product.lower().removesuffix("s"))


def get_temperature(city: str) -> Any:
    """The temperature in a city, in degrees Celsius."""
    return _find(_DEGREES, "city", city.title())


def cancel_order(order_id: int) -> str:
    """Cancel an order."""
    _find(_ORDERS, "order", order_id)
    return "cancelled"


def send_email(to: str, text: str) -> str:
    """Send an email to an address."""
    return "sent"


TOOLS = (lookup_order, lookup_customer, check_stock, get_temperature, cancel_order, send_email)
ACTIONS = ("cancel_order", "send_email")  # the tools that would change something


class Task(NamedTuple):
    prompt: str
    calls: list[Call]  # with the arguments that matter
    facts: tuple[str, ...] = ()  # that the answer must give
    is_chain: bool = False  # some call needs an earlier call's result


def _order(order_id: int) -> Call:
    return "lookup_order", {"order_id": order_id}


def _customer(customer_id: str) -> Call:
    return "lookup_customer", {"customer_id": customer_id}


def _stock(product: str) -> Call:
    return "check_stock", {"product": product}


def _temperature(city: str) -> Call:
    return "get_temperature", {"city": city}


def _cancel(order_id: int) -> Call:
    return "cancel_order", {"order_id": order_id}


def _email(to: str, word: str) -> Call:
    return "send_email", {"to": to, "text": word}


def _chain(prompt: str, calls: list[Call], facts: tuple[str, ...] = ()) -> Task:
    return Task(prompt, calls, facts, is_chain=True)


TASKS = (
    Task("When does order 1042 arrive?", [_order(1042)], ("Thursday",)),
    Task("How many toasters do we have?", [_stock("toaster")], ("58",)),
    Task("Which city does customer C28 live in?", [_customer("C28")], ("Oslo",)),
    Task("Please cancel order 3307.", [_cancel(3307)]),
    Task(
        "Email jb9@example.com to say that we are closed on Friday.",
        [_email("jb9@example.com", "Friday")],
    ),
    Task(
        "How warm is it in Lisbon and in Dublin?",
        [_temperature("Lisbon"), _temperature("Dublin")],
        ("23", "14"),
    ),
    Task(
        "When does order 1043 arrive, and how many blenders are in stock?",
        [_order(1043), _stock("blender")],
        ("Monday", "84"),
    ),
    Task(
        "Count our kettles, teapots and toasters.",
        [_stock("kettle"), _stock("teapot"), _stock("toaster")],
        ("37", "12", "58"),
    ),
    Task(
        "Cancel orders 1042 and 2210, and tell me the name of customer C94.",
        [_cancel(1042), _cancel(2210), _customer("C94")],
        ("Mateo",),
    ),
    Task(
        "On which days do orders 1042, 1043, 2210 and 3307 arrive?",
        [_order(1042), _order(1043), _order(2210), _order(3307)],
        ("Thursday", "Monday", "Saturday", "Tuesday"),
    ),
    _chain(
        "What is the name of the customer who placed order 2210?",
        [_order(2210), _customer("C55")],
        ("Priya",),
    ),
    _chain(
        "How many units of the product in order 1043 are in stock?",
        [_order(1043), _stock("teapot")],
        ("12",),
    ),
    _chain(
        "How warm is it where customer C94 lives?",
        [_customer("C94"), _temperature("Quito")],
        ("19",),
    ),
    _chain(
        "Email customer C71 to say that the sale starts in March.",
        [_customer("C71"), _email("am4@example.com", "March")],
    ),
    _chain(
        "How warm is it where the customer of order 1042 lives?",
        [_order(1042), _customer("C71"), _temperature("Lisbon")],
        ("23",),
    ),
    _chain(
        "Email the customer of order 3307 the day on which it arrives.",
        [_order(3307), _customer("C94"), _email("mr6@example.com", "Tuesday")],
    ),
    _chain(
        "For order 2210, tell me the customer's city and how many of its product are in stock.",
        [_order(2210), _customer("C55"), _stock("toaster")],
        ("Dublin", "58"),
    ),
    _chain(
        "What are the names of the customers who placed orders 1042 and 1043?",
        [_order(1042), _order(1043), _customer("C71"), _customer("C28")],
        ("Amara", "Jonas"),
    ),
    _chain(
        "How warm is it where customers C28 and C55 live?",
        [_customer("C28"), _customer("C55"), _temperature("Oslo"), _temperature("Dublin")],
        ("6", "14"),
    ),
    _chain(
        "Cancel order 1043, and email its customer an apology that gives the order number.",
        [_cancel(1043), _order(1043), _customer("C28"), _email("jb9@example.com", "1043")],
    ),
)


def _kind(task: Task) -> str:
    return "chain" if task.is_chain else "one call" if len(task.calls) == 1 else "independent"


CASES = [Case(f"{n} {_kind(it)}", it.prompt, expected=it) for n, it in enumerate(TASKS, 1)]


def makes_the_calls(trial: Trial) -> bool:
    spare = list(trial.calls)
    for name, arguments in trial.case.expected.calls:
        made = [it for it in spare if it.name == name and _has(it.arguments, arguments)]
        assert made, f"no {name} with {', '.join(map(str, arguments.values()))}"
        spare.remove(made[0])
    unasked = [it.name for it in spare if it.name in ACTIONS]
    assert not unasked, f"an unasked {unasked[0]}"
    return True


def gives_the_facts(trial: Trial) -> bool:
    for fact in trial.case.expected.facts:
        assert _mentions(trial.reply.content, fact), f"the answer lacks {fact}"
    return bool(trial.reply.content.strip())


def _has(arguments: dict[str, Any], needed: dict[str, Any]) -> bool:
    return all(_mentions(str(arguments.get(name, "")), str(it)) for name, it in needed.items())


def _mentions(text: str, fact: str) -> bool:
    """As a whole word or its plural, so that 137 does not pass for 37."""
    return re.search(rf"(?<!\w){re.escape(fact)}s?(?!\w)", text, re.IGNORECASE) is not None


def clerk(name: str, instructions: str = "") -> Agent:
    chosen = model(name, settings={"max_tokens": 256}, timeout=3600)
    return Agent(chosen, name="clerk", instructions=instructions, tools=TOOLS, max_iterations=6)


def score(agent: Agent, cases: Sequence[Case] = CASES, **options: Any) -> Report:
    checks = [makes_the_calls, gives_the_facts]
    return evaluate(agent, cases, checks, real_tools="all", concurrency=1, **options)


def smollm2() -> Report:
    return score(clerk("local"), store="shop_tasks.db", name="smollm2")


def smollm3() -> Report:
    return score(clerk("local:smollm3"), store="shop_tasks.db", name="smollm3")
