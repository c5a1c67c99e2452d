"""A list of tags in a CSV file or a workbook, under the headings that plants give it."""

import re
from dataclasses import replace

from plantline_engine.model.commissioning import TagRow
from plantline_engine.model.tables import Cell, TableError, TableOptions, read_table
from plantline_engine.model.values import Json

_HEADINGS = {
    "name": "name tag tag_name tagname symbol",
    "address": "address addr logical_address node_id nodeid register",
    "datatype": "type datatype data_type",
    "scale": "scale factor multiplier scaling",
    "offset": "offset",
    "unit": "unit units uom",
    "description": "description comment",
    "table": "table register_type",
    "unit_id": "unit_id slave slave_id device_id",
    "order": "order byte_order",
    "length": "length",
}
_NUMBERS = ("scale", "offset", "unit_id", "length")
_SIZED_STRING = re.compile(r"(?i)string\s*[\[(](\d{1,3})[\])]")


def read_tag_list(data: bytes, options: TableOptions) -> tuple[list[TagRow], list[str]]:
    """The tags, and the headings of the columns that were not used."""
    table = read_table(data, options, expect=_HEADINGS["address"].split())
    columns = {}
    for setting, headings in _HEADINGS.items():
        if name := next((name for name in headings.split() if name in table.names), None):
            columns[name] = setting
    if "name" not in columns.values():
        raise TableError("no column is called name or tag", table.header_line)
    if not table.rows:
        raise TableError("there are no tags below the headings", table.header_line)
    types = {name: "number" if columns.get(name) in _NUMBERS else "text" for name in table.names}
    records = replace(table, options=options.model_copy(update={"types": types})).records()
    rows = []
    for row, record in zip(table.rows, records, strict=True):
        for name, cell in zip(table.names, row.cells, strict=True):
            _check_cell(columns.get(name), cell, record[name], row.line)
        rows.append(_tag(row.line, {columns[name]: record[name] for name in columns}))
    unused = [
        heading
        for heading, name in zip(table.headings, table.names, strict=True)
        if name not in columns
    ]
    return rows, unused


def _check_cell(setting: str | None, cell: Cell, value: Json, line: int) -> None:
    if setting == "address" and isinstance(cell, float) and cell % 1:  # .1 and .10 are two bits
        raise TableError(f"the address {cell} is stored as a number; make it text", line)
    if setting in _NUMBERS and value is None and str(cell).lower() not in ("", "-", "n/a"):
        raise TableError(f"'{cell}' is no {setting}; mend it, or empty the cell", line)


def _tag(line: int, settings: dict[str, Json]) -> TagRow:
    for needed in ("name", "address"):
        if settings[needed] is None:
            raise TableError(f"this tag has no {needed}", line)
    if sized := _SIZED_STRING.fullmatch(settings.get("datatype") or ""):
        settings |= {"datatype": "string", "length": int(sized[1])}
    return TagRow(line, settings.pop("name"), settings)
