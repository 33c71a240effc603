"""What to say, and whether to try again, when a connection fails."""

from collections.abc import Iterator
from types import ModuleType

from turnfold.core.values.exchange import Fault
from turnfold.core.values.problem import Problem


def transport_fault(error: Exception, library: ModuleType, server: str, timeout: float) -> Fault:
    """`library` is httpx or httpx2, whichever raised the error."""
    cause = _root_cause(error)
    if isinstance(error, library.ConnectError | library.ConnectTimeout):
        why = f"could not connect to {server}: {cause}"
    elif isinstance(error, TimeoutError | library.TimeoutException):
        why = f"{server} timed out: nothing came for {timeout:g} s"
    else:
        why = f"the connection to {server} failed: {cause}"
    is_ours = isinstance(error, library.LocalProtocolError | library.UnsupportedProtocol)
    is_lasting = is_ours or "CERTIFICATE_VERIFY_FAILED" in cause
    return Fault(Problem("model_error", why), "fatal" if is_lasting else "transient")


def _root_cause(error: BaseException) -> str:
    """httpx does not repeat the system's "Connection refused"."""
    if any(isinstance(cause, ConnectionRefusedError) for cause in _causes(error)):
        return "connection refused"
    return str(error) or type(error).__name__


def _causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()  # one an address
    for cause in filter(None, (error.__cause__ or error.__context__, *members)):
        yield from _causes(cause)
