"""Keep one class from getting two names."""

from collections.abc import Iterable


def _as_read(name: str) -> str:
    # The page shows `upright_row` as "upright row", so that is what a wearer types.
    return " ".join(name.casefold().replace("_", " ").split())


class Spellings:
    """Known classes, found whatever the letter case, and with spaces for underscores."""

    def __init__(self, known: Iterable[str]) -> None:
        self._known = dict.fromkeys(known)
        self._by_reading: dict[str, str] = {}
        for name in self._known:
            self._by_reading.setdefault(_as_read(name), name)

    def of(self, name: str) -> str:
        """Return the class that reads as `name` does. A name that is new is known from now on."""
        if name in self._known:  # a model may have been trained on both spellings
            return name
        return self._by_reading.setdefault(_as_read(name), name)
