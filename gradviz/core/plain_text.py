"""Text from a user's files, made safe to show."""


def printable(text: str, keep: str = "") -> str:
    """Spell out control characters, which a terminal would obey, apart from those in `keep`."""
    return "".join(char if char.isprintable() or char in keep else ascii(char)[1:-1] for char in text)
