"""Small tools and readers that tests of the loop and of conversations share."""

from turnfold import tool


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def refund_tool(ledger, **options):
    @tool(**options)
    def refund(order: str, amount: float = 10.0) -> str:
        """Refund an order."""
        ledger.append(order)
        return f"refunded {order}"

    return refund


def user(text):
    return {"role": "user", "content": text}


def said(messages, role="user"):
    return [message.text for message in messages if message.role == role]


def results(messages):
    return [message.tool_result for message in messages if message.role == "tool_result"]


def echo(request):
    """A script that answers with what the user has said since the last answer."""
    texts = []
    for message in request.messages:
        texts = [] if message.role == "assistant" else texts + said([message])
    return "+".join(texts)
