"""Deciding which cells of a table are numbers, so that `where` can compare them."""

import re
from collections.abc import Iterable, Sequence

_TO_ASCII = str.maketrans("０１２３４５６７８９．，－−\xa0\u202f’", "0123456789.,--  '")
_NUMBER = (
    r"(?!\d+(?:\.\d+){3}$)-?(?:(?:0|[1-9]\d{0,14}|[1-9]\d{0,2}(?:[G ']\d{3}){1,4})(?:D\d+)?|0?D\d+)(?:[eE][+-]\d\d?)?"
)
_WITH_MARK = {
    mark: re.compile(_NUMBER.replace("G", grouping).replace("D", re.escape(mark)), re.ASCII)
    for mark, grouping in (".,", ",.")
}
"""A number for each decimal mark. It has no leading zero, at most 15 whole digits, and is no IP address."""
_DIGITS = re.compile(r"\+\d{7,}|\d+|\d+(?:\.\d+){2,}")
_CODE_HEADING = re.compile(r"version|release|\bzip|postal|postcode|phone", re.IGNORECASE)


class Numbers:
    """What one pass over a table's rows shows: its decimal mark, and the columns that hold codes such as `007`."""

    def __init__(self, header: Sequence[str], rows: Iterable[Sequence[str]], columns: Iterable[int], delimiter: str):
        self._columns = {at for at in columns if not _CODE_HEADING.search(header[at])}
        marks: set[tuple[int, str]] = set()
        for cells in rows:
            for at in [at for at in self._columns if at < len(cells) and cells[at].rstrip()[-1:].isdigit()]:
                readings = _readings(cells[at].strip())
                if len(readings) == 1:
                    marks.update((at, mark) for mark in readings)
                elif not readings and _DIGITS.fullmatch(cells[at].strip()):
                    self._columns.remove(at)
        seen = {mark for at, mark in marks if at in self._columns}
        # Spreadsheets separate cells with semicolons where the decimal mark is a comma, but so do some programs.
        self._mark = seen.pop() if len(seen) == 1 else None if delimiter == ";" else "."

    def value(self, column: int, cell: str) -> str | float:
        """The cell as a number, if it is one."""
        readings = _readings(cell) if column in self._columns else {}
        if len(set(readings.values())) < 2:
            return next(iter(readings.values()), cell)
        if not self._mark:
            whole, fraction = max(readings.values(), key=abs), min(readings.values(), key=abs)
            raise ValueError(f"{cell!r} could be read in two ways; write it as {whole} or {fraction:.4f}")
        return readings[self._mark]


def _readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark with which it is a number."""
    cell, readings = cell.translate(_TO_ASCII), {}
    for mark, pattern in _WITH_MARK.items():
        if pattern.fullmatch(cell):
            plain = re.sub(rf"[^\deE+{mark}-]", "", cell).replace(mark, ".")
            readings[mark] = int(plain) if plain.lstrip("-").isdigit() else float(plain)
    return readings
