"""CSV files and workbooks as Markdown tables.

MarkItDown's own converters change the values: they split "3,5" in a file of semicolons, and show a
workbook's "00123" as 123, "NA" as NaN and 123456789012.25 as 1.234568e+11.
"""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime
from itertools import islice
from pathlib import Path
from statistics import multimode
from typing import Any

from planner_agent.reading import read_text, unfenced

_TOP_ROWS = 20  # where the separator and the header are looked for


def csv_table(path: Path) -> str:
    text = re.sub(r"\Asep=.\n", "", unfenced(read_text(path)))  # a hint for Excel

    def rows(separator: str) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)

    def rows_of_one_width(separator: str) -> int:
        widths = Counter(len(row) for row in islice(rows(separator), _TOP_ROWS) if len(row) > 1)
        return max(widths.values(), default=0)

    # On a tie the comma comes last, since it is the likeliest to stand inside a cell.
    return _table(rows(max("\t;|,", key=rows_of_one_width)))


def workbook_tables(path: Path) -> str:
    import openpyxl

    # It warns of styles and extensions that it drops, none of which holds text.
    with warnings.catch_warnings(action="ignore"), closing(openpyxl.load_workbook(path, True, data_only=True)) as book:
        tables = {}
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs save wrong ones, which would cut the table short
            tables[sheet.title] = _table(map(_shown, row) for row in sheet.iter_rows())
    return "\n".join(f"# {title}\n{table}" for title, table in tables.items() if table)


def _shown(cell: Any) -> str:
    match cell.value:
        case None:
            return ""
        case int(number) | float(number) if "%" in cell.number_format:
            return f"{number * 100:.15g}%"
        case float(number):
            return f"{number:.15g}"  # the digits that a spreadsheet keeps
        case datetime() as moment:
            return str(moment).removesuffix(" 00:00:00")
    return str(cell.value)


def _table(cells: Iterable[Iterable[str]]) -> str:
    """Titles and notes above the header stay plain text."""
    rows = [[" ".join(cell.split()) for cell in row] for row in cells]
    rows = [row for row in rows if any(row)]
    used = sorted({column for row in rows for column, cell in enumerate(row) if cell})
    header = _header(rows[:_TOP_ROWS])
    lines = [" ".join(filter(None, row)).lstrip("# ") for row in rows[:header]]
    for number, row in enumerate(rows[header:]):
        kept = (row[column].replace("|", "\\|") if column < len(row) else "" for column in used)
        lines.append(f"| {' | '.join(kept)} |")
        if number == 0:
            lines.append("|" + " --- |" * len(used))
    return "\n".join(lines)


def _header(rows: list[list[str]]) -> int:
    """The first row that is as full as most. Its first cell may be empty, as over a column of row numbers."""
    filled = [1 + sum(map(bool, row[1:])) for row in rows]
    usual = max(multimode(count for count in filled if count > 1), default=0)
    return next((number for number, count in enumerate(filled) if count >= usual), 0)
