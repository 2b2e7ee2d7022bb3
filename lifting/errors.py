"""The exception that a front end raises for a statement that it cannot lift."""

_MAX_QUOTED_LENGTH = 40


class UnsupportedConstruct(Exception):
    """Raised to replace the current statement with an opaque node. The message completes "not
    optimized, because".
    """


def abbreviate_text(text: str) -> str:
    """Return the source `text` on one line, truncated to a length that suits a message."""
    line = " ".join(text.split())
    return line if len(line) <= _MAX_QUOTED_LENGTH else line[:_MAX_QUOTED_LENGTH] + "..."
