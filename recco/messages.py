"""Phrases that many messages share."""


def option(name: str, value: object = None) -> str:
    """Name an option to users of the command line and of Python alike."""
    flag = "--" + name.replace("_", "-")
    if value is None:
        return f"{flag} ({name}= in Python)"
    return f"{flag} {value} ({name}={value!r} in Python)"


def shown(text: object) -> str:
    """Quote users' text in a message, cut short if it is long."""
    return repr(text if len(text := str(text)) <= 60 else text[:57] + "...")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
