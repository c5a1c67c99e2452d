"""CSV files and workbooks, as plants save them.

    bytes -> grids (rows of cells) -> table (header and data) -> columns (typed values)

Whatever could be read in two ways is a `TableError` that names the line and the setting.
"""

from plantline_engine.model.tables.grids import Cell, Row, decode_text
from plantline_engine.model.tables.options import Encoding, Separator, TableError, TableOptions
from plantline_engine.model.tables.table import Table, read_table, simple_name

__all__ = [
    "Cell",
    "Encoding",
    "Row",
    "Separator",
    "Table",
    "TableError",
    "TableOptions",
    "decode_text",
    "read_table",
    "simple_name",
]
