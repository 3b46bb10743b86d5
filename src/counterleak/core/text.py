"""Keep users' text from acting where it is shown."""


def printable(text: str) -> str:
    """Users' names and labels may hold line breaks and escape codes, which must not act."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
