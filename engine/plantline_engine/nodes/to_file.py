"""Makes a file's content out of values."""

import asyncio
from collections.abc import Iterator
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from plantline_engine.expressions.values import describe
from plantline_engine.model.limits import PAYLOAD_BYTES
from plantline_engine.model.tables import Encoding, Separator, TableError
from plantline_engine.model.tables.grids import MOST_CELLS
from plantline_engine.model.tables.options import DecimalMark
from plantline_engine.model.tables.writing import write_csv, write_workbook
from plantline_engine.model.units import format_size
from plantline_engine.model.values import binary, encode
from plantline_engine.sdk import Context, Expression, Json, NodeError, Step, fault


class ToFile(Step):
    """Turns an array of objects into a file's content, for an output to send or store.

    The result is text; for a workbook, or another encoding than UTF-8, it is bytes as
    `{"$base64": ...}`. One object counts as one row. A field inside an object gets a column like
    `tool.id`. Text never becomes a formula: in CSV, text that starts like one gets a `'` before
    it. In a workbook, a whole number of over 15 digits is text, so that it keeps them all.
    """

    type = "to_file"
    category = "Transforms"
    example = r"""
        node: {type: to_file, format: csv, separator: ";", decimal: ","}
        input: [{part: A1, weight: 12.5}, {part: =A2, weight: 13}]
        result: "part;weight\r\nA1;12,5\r\n'=A2;13\r\n"
    """

    format: Literal["csv", "xlsx", "json", "jsonl"] = "csv"
    """`jsonl` has a JSON value on each line."""
    rows: Expression | None = None
    """What to write; else the input."""
    columns: list[str] | None = Field(default=None, min_length=1)
    """A table's columns, in order; else every field that any row has."""
    header: bool = True
    """Start a table with its columns' names."""
    separator: Separator = ","
    """Between a CSV file's cells."""
    decimal: DecimalMark = "."
    """A CSV file's decimal mark."""
    encoding: Encoding = "utf-8"
    """Of a text file. Excel needs `utf-8-sig` to show accents in CSV."""
    sheet: str = Field(default="Data", min_length=1, max_length=31)
    """The name of a workbook's sheet."""

    @field_validator("sheet")
    @classmethod
    def _excel_takes_the_name(cls, name: str) -> str:
        if set(name) & set(r"[]:*?/\'") or not name.isprintable():
            raise ValueError(r"a sheet's name has none of [ ] : * ? / \ '")
        return name

    @model_validator(mode="after")
    def _marks_differ(self) -> Self:
        if self.format == "csv" and self.separator == self.decimal:
            raise fault("is the separator too; set separator to ';'", "decimal")
        return self

    async def run(self, context: Context) -> Json:
        value = self.rows.evaluate(context) if self.rows else context.input
        try:
            return await asyncio.to_thread(self._content, value)
        except TableError as error:
            raise NodeError(str(error)) from None

    def _content(self, value: Json) -> Json:
        rows = value if type(value) is list else [value]
        if self.format == "xlsx":
            return binary(_within_limit(write_workbook(self._table(rows), self.sheet)))
        if self.format == "csv":
            text = write_csv(self._table(rows), self.separator, self.decimal)
        else:
            lines = rows if self.format == "jsonl" else [value]
            text = "".join(encode(line).decode() + "\n" for line in lines)
        try:
            data = _within_limit(text.encode(self.encoding))
        except UnicodeEncodeError as error:
            missing = text[error.start]
            raise NodeError(f"{self.encoding} has no '{missing}'; set encoding to utf-8") from None
        return text if self.encoding == "utf-8" else binary(data)

    def _table(self, rows: list[Json]) -> list[list[Json]]:
        for index, row in enumerate(rows):
            if type(row) is not dict:
                raise NodeError(f"row {index} is {describe(row)}, not an object")
        flat = [dict(_fields(row, "")) for row in rows]
        columns = self.columns or list(dict.fromkeys(name for row in flat for name in row))
        if len(rows) * len(columns) > MOST_CELLS:
            raise NodeError(f"the table would be over the limit of {MOST_CELLS:,} cells")
        table = [[row.get(name) for name in columns] for row in flat]
        return [columns, *table] if self.header and columns else table


def _fields(row: dict[str, Json], prefix: str) -> Iterator[tuple[str, Json]]:
    for name, value in row.items():
        if type(value) is dict and value:
            yield from _fields(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _within_limit(data: bytes) -> bytes:
    if len(data) > PAYLOAD_BYTES:
        raise NodeError(f"the file would be over the limit of {format_size(PAYLOAD_BYTES)}")
    return data
