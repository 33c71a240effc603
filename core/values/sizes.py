"""How much of a model's context a text takes. A *size* is in quarters of a token."""

CHARS_PER_TOKEN = 4


def size_of(text: str) -> int:
    """An ASCII character counts 1. Others count by their bytes: a Chinese one is about a token."""
    if text.isascii():
        return len(text)
    return len(text) + (len(text.encode()) - len(text)) * 4 // 3


def tokens_in(size: int) -> int:
    return -(-size // CHARS_PER_TOKEN)
