"""Writing an Excel workbook."""

import tempfile
from collections.abc import Iterable
from typing import Any, BinaryIO

import polars as pl

from alsoliked.errors import AlsoLikedError
from alsoliked.io.table import as_doubles

MAX_ROWS = 1_048_575  # below the header
MAX_TEXT = 32_767  # characters in a cell
_EXACT_BELOW = 10**11  # Excel shows longer numbers as 1E+11, and keeps only 15 digits of them
_WIDTHS = (10, 60)  # characters


def write_workbook(frames: Iterable[pl.DataFrame], stream: BinaryIO) -> None:
    """Write the rows as one sheet, in which text stays text and is never a formula or a link.

    Args:
        frames: The rows, all with the same columns, none of them nested.
        stream: The file.
    """
    import xlsxwriter

    with tempfile.TemporaryDirectory(prefix="alsoliked-") as scratch:
        settings = {
            "constant_memory": True,
            "tmpdir": scratch,
            "remove_timezone": True,
            "default_date_format": "yyyy-mm-dd hh:mm:ss",
        }
        book = xlsxwriter.Workbook(stream, settings)
        sheet, n_rows = book.add_worksheet(), 0
        sheet.add_write_handler(str, _write_text)
        sheet.freeze_panes(1, 0)
        try:
            for number, frame in enumerate(frames):
                if n_rows + len(frame) > MAX_ROWS:
                    raise AlsoLikedError(
                        f"a sheet holds {MAX_ROWS:,} rows, and there are more; write .csv or .parquet"
                    )
                frame = pl.DataFrame([_for_excel(column) for column in frame])
                if number == 0:
                    sheet.write_row(0, 0, frame.columns, book.add_format({"bold": True}))
                    for at, column in enumerate(frame):
                        sheet.set_column(at, at, _width(column))
                for at, row in enumerate(frame.iter_rows(), n_rows + 1):
                    sheet.write_row(at, 0, row)
                n_rows += len(frame)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError that it wraps
        finally:
            sheet.row_data_fh.close()


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any = None) -> int:
    """Write a cell as plain text. XlsxWriter would otherwise turn some text into a formula or a link."""
    # The library takes text of this shape for the XML of styled text, and would write it as it is.
    if text.startswith("<r>") and text.endswith("</r>"):
        sheet.write_rich_string(row, column, "<", "r", text[2:MAX_TEXT])
    else:
        sheet.write_string(row, column, text[:MAX_TEXT], style)
    return 0


def _for_excel(column: pl.Series) -> pl.Series:
    """Convert a column so that Excel shows it exactly. Integers that are too long for it become text."""
    if column.dtype.is_integer() and (column.cast(pl.Float64).abs() >= _EXACT_BELOW).any():
        return column.cast(pl.String)
    return as_doubles(column) if column.dtype.is_float() else column


def _width(column: pl.Series) -> int:
    longest = max(map(len, [column.name, *column.head(200).cast(pl.String).drop_nulls()]))
    return min(max(longest + 2, _WIDTHS[0]), _WIDTHS[1])
