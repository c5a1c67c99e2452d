"""Reads a file's content as values."""

import asyncio
import binascii
from typing import Literal, Self

from pydantic import Field, model_validator

from plantline_engine.expressions.values import describe
from plantline_engine.model.tables import TableError, TableOptions, decode_text, read_table
from plantline_engine.model.values import is_binary, read_payload, to_bytes
from plantline_engine.sdk import Context, Expression, Json, NodeError, Step, fault

_TABLES = ("csv", "xlsx")
_ONLY_FOR = dict.fromkeys([*TableOptions.model_fields, "names"], _TABLES) | {"arrays": ("xml",)}
del _ONLY_FOR["encoding"]


class FileExtract(TableOptions, Step):
    """Reads a CSV file, a workbook, JSON or XML. The file is text, or bytes as `{"$base64": ...}`.

    A table gives an array of objects, one for each row. Titles above the header and a last row
    of totals are left out, and the replay lists their lines. Each column has one type:
    that of most of its cells. Dates become ISO 8601, in UTC if they have an offset. An empty cell
    is null, and so are `n/a`, `NaN` and `#DIV/0!` among numbers. A column with a code like `007`
    is text. A cell that could mean two things fails the run, naming its line and the setting.

    XML gives an object: attributes as `@name`, an element that repeats as an array, text beside
    them as `#text`. Namespaces are dropped, and all values stay text.
    """

    type = "file_extract"
    category = "Transforms"
    example = """
        node: {type: file_extract, format: csv}
        input: |
          Shift report
          Day;Part ID;Weight (kg)
          15.01.2027;007;1.250,5
        result: [{day: 2027-01-15, part_id: "007", weight_kg: 1250.5}]
    """

    format: Literal["csv", "xlsx", "json", "jsonl", "xml"] = "csv"
    """`jsonl` has a JSON value on each line. `csv` and `xlsx` each read both kinds of table."""
    file: Expression | None = None
    """The content; else the input."""
    names: Literal["simple", "as_written"] = "simple"
    """`simple` turns the heading `Weight (kg)` into `weight_kg`."""
    arrays: list[str] = Field(default_factory=list)
    """The XML elements that give an array even where there is only one."""

    @model_validator(mode="after")
    def _settings_fit_the_format(self) -> Self:
        for name in sorted(self.model_fields_set & _ONLY_FOR.keys()):
            if self.format not in _ONLY_FOR[name]:
                raise fault(f"is only for {' and '.join(_ONLY_FOR[name])}, not {self.format}", name)
        return self

    async def run(self, context: Context) -> Json:
        file = self.file.evaluate(context) if self.file else context.input
        if file is None:
            raise NodeError("the file is empty")
        if type(file) is not str and not is_binary(file):
            # A trigger has read it already, as it does with any payload that is JSON.
            if self.format in ("json", "jsonl"):
                return file if self.format == "json" else [file]
            raise NodeError(f"text or bytes are needed, not {describe(file)}; set file to them")
        try:
            result, remarks = await asyncio.to_thread(self._read, file)
        except TableError as error:
            raise NodeError(str(error)) from None
        except binascii.Error as error:
            raise NodeError(f"the file is not base64: {error}") from None
        for key, value in remarks.items():
            if value:
                context.show(key, value)
        return result

    def _read(self, file: Json) -> tuple[Json, dict[str, Json]]:
        data = file if type(file) is str else to_bytes(file)
        if self.format in _TABLES:
            table = read_table(data, self)
            remarks = {"sheet": table.sheet, "lines left out": table.left_out[:100]}
            return table.records(as_written=self.names == "as_written"), remarks
        if self.format == "xml":
            from plantline_engine.nodes._xml import read_xml

            if "encoding" in self.model_fields_set:  # else the file declares its own
                data = decode_text(data, self.encoding)
            return read_xml(data, self.arrays), {}
        text = decode_text(data, self.encoding)
        if self.format == "json":
            return _json(text, "the file"), {}
        lines = enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1)
        return [_json(line, f"line {n}") for n, line in lines if line.strip()], {}


def _json(text: str, place: str) -> Json:
    value, remarks = read_payload(text.encode())
    if remarks and remarks["format"] != "json":
        raise NodeError(remarks["quality"].replace("the message", place))
    return value
