"""What `evaluate` and `backtest` share: jobs side by side, their cost, and the line of progress.

Every model of a run is wrapped, be it an agent's, a summariser's, a played user's or a judge's. So
one place counts what is spent, and refuses to spend more.
"""

import asyncio
import contextlib
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextvars import ContextVar

from attrs import define, frozen
from returns.result import Failure, Result

from turnfold.adapters.models import Model
from turnfold.adapters.prices import Dollars, Prices, optional_dollars
from turnfold.core.values.config import ModelSpec
from turnfold.core.values.exchange import NO_BILL, Bill, Delta, Fault, Request, Response
from turnfold.core.values.problem import Problem
from turnfold.core.views.replay.narration import dollars

from ..agent import Agent, built
from ..checks import check_count
from ..substitutes import Substitutes

Job = Callable[[], Awaitable[None]]

# Progress is shown on a terminal. The commands set this, to have it in a CI job's output too.
shows_progress: ContextVar[bool] = ContextVar("shows_progress", default=False)

_SECONDS_BETWEEN_REDRAWS = 0.1
_SECONDS_BETWEEN_LINES = 10


class Run(Substitutes):
    """One call of `evaluate` or `backtest`."""

    def __init__(self, agent: Agent, concurrency: int, max_cost: Dollars | None) -> None:
        check_count("concurrency", concurrency)
        try:
            self.max_cost = optional_dollars(max_cost)
        except ValueError as error:
            raise ValueError(f"max_cost: {error}") from None
        self._prices, self._concurrency = built(agent).prices, concurrency
        self.bill = NO_BILL
        self.total: int | None = None  # of the trials, where that is known
        self._done = self._unscored = 0
        self._shown_at = time.monotonic()

    @property
    def over_budget(self) -> Problem | None:
        cost = self.bill.cost
        if self.max_cost is None or (cost or 0) < self.max_cost:
            is_unknown = self.max_cost is not None and cost is None and self.bill.usage.total_tokens
            return Problem("max_cost", "the cost of a call is unknown") if is_unknown else None
        return Problem("max_cost", f"the run has spent its {dollars(self.max_cost)}")

    async def do(self, jobs: AsyncIterator[Job]) -> None:
        """A job is not even made until there is room for it. The first to raise stops the rest."""
        room = asyncio.Semaphore(self._concurrency)

        async def work(job: Job) -> None:
            await job()
            room.release()

        try:
            async with asyncio.TaskGroup() as tasks:
                async for job in jobs:
                    await room.acquire()
                    tasks.create_task(work(job))
        except ExceptionGroup as raised:
            raise raised.exceptions[0] from raised.exceptions[0].__cause__
        finally:
            self.show(is_last=True)

    def count(self, score: float | None) -> None:
        """A trial has ended."""
        self._done += 1
        self._unscored += score is None
        self.show()

    def show(self, *, is_last: bool = False) -> None:
        is_terminal = sys.stderr is not None and sys.stderr.isatty()
        pause = _SECONDS_BETWEEN_REDRAWS if is_terminal else _SECONDS_BETWEEN_LINES
        is_due = is_last or time.monotonic() - self._shown_at >= pause
        if is_due and (is_terminal or shows_progress.get()):
            self._shown_at = time.monotonic()
            line = f"\r{self._progress()}\x1b[K" if is_terminal else self._progress()
            print(
                line, end="" if is_terminal and not is_last else "\n", file=sys.stderr, flush=True
            )

    def _progress(self) -> str:
        done = f"{self._done:,}" if self.total is None else f"{self._done:,} of {self.total:,}"
        cost, tokens = self.bill.cost, self.bill.usage.total_tokens
        spent = f"{tokens:,} tokens" if cost is None else dollars(cost)
        return f"{done} trials, {self._unscored:,} unscored, {spent}"

    def for_models(
        self, models: Sequence[Model], prices: Prices, output_schema: str | None
    ) -> Sequence[Model]:
        """They charge this run. Raises if `max_cost` could not count them."""
        if self.max_cost is not None:
            prices.require(models)
        return [_Metered(model, prices) for model in models]

    def metered(self, agent: Agent) -> Agent:
        return self.copy_of(agent, self._prices)


@define
class Account:
    """What one trial has spent."""

    run: Run
    bill: Bill = NO_BILL

    @contextlib.contextmanager
    def charged(self) -> Iterator[None]:
        """Meanwhile, this task's model calls go on this account."""
        token = current_account.set(self)
        try:
            yield
        finally:
            current_account.reset(token)


current_account: ContextVar[Account] = ContextVar("current_account")


@frozen
class _Metered:
    model: Model
    prices: Prices

    @property
    def spec(self) -> ModelSpec:
        return self.model.spec

    async def respond(
        self, request: Request, on_delta: Callable[[Delta], None]
    ) -> Result[Response, Fault]:
        account = current_account.get()
        if problem := account.run.over_budget:
            return Failure(Fault(problem))
        result = await self.model.respond(request, on_delta)
        answer = result.failure() if isinstance(result, Failure) else result.unwrap()
        cost = self.prices.cost(request.model, answer)
        for payer in (account, account.run):
            payer.bill = payer.bill.plus(answer.usage, cost)
        account.run.show()
        return result
