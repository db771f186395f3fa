"""The rows of JSON Lines, CSV and TSV files, as programs and spreadsheets write them."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kasr.errors import InputError
from kasr.training.manifest_rows import find_columns

Rows = Iterator[tuple[str, dict[str, Any]]]

_SEPARATORS = "\t,;|"
_MAX_TITLE_LINES = 50
_TIMES = ("start", "end", "duration")


def read_lines(path: Path) -> list[str]:
    """The lines of a UTF-8 file, whatever their endings."""
    try:
        return path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}:{line}: not UTF-8 text; save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')"
        ) from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_rows(path: Path, need_text: bool) -> Rows:
    """Each row's origin and its values by field. The content decides the format, not the name."""
    lines = read_lines(path)
    first = next((line.strip() for line in lines if line.strip()), "")
    if not first:
        return iter(())
    if re.match(r"\[\s*($|\{)", first):
        raise InputError(f"{path}: a JSON array; write one object a line (JSON Lines)")
    if first.startswith("{") or path.suffix.lower() == ".jsonl":
        return _json_rows(path, lines)
    return _table_rows(path, lines, {"audio", "text"} if need_text else {"audio"})


def _json_rows(path: Path, lines: list[str]) -> Rows:
    columns: dict[tuple[str, ...], dict[str, str]] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        origin = f"{path.name}:{number}"
        try:
            row = json.loads(line)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{origin}: expected one JSON object a line ({error.msg}: column {error.colno})"
            ) from None
        if not isinstance(row, dict):
            raise InputError(f"{origin}: expected a JSON object with 'audio' and 'text'")
        if (names := tuple(row)) not in columns:
            columns[names] = find_columns(names, origin)
        yield origin, {field: row[name] for field, name in columns[names].items()}


def _table_rows(path: Path, lines: list[str], needed: set[str]) -> Rows:
    header_line, separator, header = _find_header(path, lines, needed)
    columns = find_columns(header, f"{path.name}:{header_line}")
    places = {field: header.index(name) for field, name in columns.items()}
    headings = max(place for place, name in enumerate(header, 1) if name)
    for number, cells in _records(path, lines, header_line, separator):
        origin = f"{path.name}:{number}"
        if not any(cells) or cells == header:  # Joined files repeat the header.
            continue
        if any(cells[headings:]):
            raise InputError(
                f"{origin}: {len(cells)} cells under {headings} headings; "
                f"put quotes around a cell that contains {separator!r}"
            )
        row = {field: cells[place] for field, place in places.items() if place < len(cells)}
        for field in _TIMES:
            # Where commas separate cells the decimal mark is usually a point, so "1,250" is either.
            if separator == "," and re.fullmatch(r"[1-9]\d{0,2},\d{3}", row.get(field, "")):
                raise InputError(
                    f"{origin}: {field} is {row[field]!r}, which could be thousands or decimals; "
                    "write it with a decimal point and no grouping"
                )
        yield origin, row


def _find_header(path: Path, lines: list[str], needed: set[str]) -> tuple[int, str, list[str]]:
    """The first line that some separator splits into the needed headings; titles come before."""
    for number, line in enumerate(lines[:_MAX_TITLE_LINES], 1):
        for separator in _SEPARATORS:
            cells = _split(line[: csv.field_size_limit()], separator)
            if needed <= find_columns(set(cells), f"{path.name}:{number}").keys():
                return number, separator, cells
    raise InputError(
        f"{path.name}:1: no header row with the columns {' and '.join(sorted(needed))}; "
        f"the file begins {lines[0][:60]!r}"
    )


def _records(
    path: Path, lines: list[str], header_line: int, separator: str
) -> Iterator[tuple[int, list[str]]]:
    """Each record below the header, with the number of the line that it begins on."""
    index = header_line
    while index < len(lines):
        rest = (lines[i].rstrip(" ") + "\n" for i in range(index, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells, used = next(reader), reader.line_num
        except csv.Error:
            cells, used = None, 1
        # A stray quote swallows the rows that follow it, up to the next quote.
        if cells is None or (used > 1 and _holds_rows(cells, separator)):
            if separator in "\t|":  # Common Voice and LJ Speech never quote cells.
                cells, used = lines[index].split(separator), 1
            elif reader.line_num == 1 and lines[index].count('"') % 2 == 0:
                cells = _split(lines[index], separator)
            else:
                raise InputError(f"{path.name}:{index + 1}: a quote is opened and not closed")
        yield index + 1, [cell.strip() for cell in cells]
        index += used


def _holds_rows(cells: list[str], separator: str) -> bool:
    """Whether a later line of some cell looks like a row: a file name beside a separator."""
    mark = re.escape(separator)
    return any(re.search(rf"\n.*(\w\.\w{{3,4}}{mark}|\t)", cell) for cell in cells)


def _split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]
