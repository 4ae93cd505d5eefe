"""Match the names that a user types to the names in a file."""

import re
import unicodedata
from collections.abc import Sequence

TIME = r"t|(?i:time|date|date[ _-]?time|time[ _-]?stamp)"
LEADING_TIME = r"(?i:t|seconds?|days?|epoch)"  # further right, T is more likely a temperature
UNIT = r"(\s*[(\[].*[)\]]|(?i:[ _](m?s|sec|min|h|utc)))?"
FORMULA = r"'*[=+\-@\t\r]"  # how a cell begins that a spreadsheet would run


def match(name: str, names: Sequence[str]) -> list[int]:
    """Return the positions of `name`: exact if there are any, else in any case or spacing."""
    exact = [i for i, other in enumerate(names) if other == name]
    return exact or [i for i, other in enumerate(names) if other and _fold(other) == _fold(name)]


def locate(name: str, names: Sequence[str]) -> int:
    """Return the one position of `name`."""
    found = match(name, names)
    if len(found) > 1:
        places = " and ".join(str(position + 1) for position in found)
        raise ValueError(f"columns {places} are all named {name!r}. Rename all but one.")
    if not found:
        shown = ", ".join(map(repr, filter(None, names[:30]))) + (", ..." if names[30:] else "")
        raise ValueError(f"it has no column {name!r}. Its columns are {shown}.")
    return found[0]


def is_time(name: str, leads: bool = False) -> bool:
    """Whether a column of this name usually holds the time. One that `leads` is the first."""
    return bool(re.fullmatch(f"({TIME}|{LEADING_TIME if leads else TIME}){UNIT}", name))


def escape(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{text}" if re.match(FORMULA, text) else text


def unescape(text: str) -> str:
    """Undo `escape`."""
    return text[1:] if re.match(f"'{FORMULA}", text) else text


def _fold(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()
