"""JSON Schema as a form sees it: what a value may be, and what is inside it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from plantline_engine.model.values import Json

Kind = Literal["settings", "mapping", "list", "choice", "text"]

_ANYTHING = ("string", "object", "array")
_TEMPLATED = ("value", "text", "expression", "test")


@dataclass(frozen=True)
class Shape:
    schema: dict[str, Json]
    definitions: dict[str, Json]

    @classmethod
    def of(cls, schema: dict[str, Json]) -> "Shape":
        return cls({}, schema.get("$defs", {}))._inner(schema)

    @cached_property
    def variants(self) -> list["Shape"]:
        """Each thing that the value may be, besides null. None of them is a union."""
        shared = {k: v for k, v in self.schema.items() if k not in ("anyOf", "oneOf")}
        if options := self.schema.get("anyOf") or self.schema.get("oneOf"):
            inner = [self._inner(option | shared) for option in options]
            return [variant for option in inner for variant in option.variants]
        if "enum" in shared or "const" in shared:
            return [self]
        types = shared.get("type", _ANYTHING)
        if isinstance(types, str):
            return [] if types == "null" else [self]
        scalars = [one for one in types if one not in ("object", "array", "null")]
        text = {k: v for k, v in shared.items() if k != "type"} | {"scalars": scalars}
        if "type" not in shared:
            text["scalars"] = ["string", "number", "boolean", "null", "object", "array"]
        containers = [self._inner(shared | {"type": t}) for t in types if t in ("object", "array")]
        return [self._inner(text | {"type": "scalar"}), *containers] if scalars else containers

    @property
    def kind(self) -> Kind:
        """Of one variant."""
        if self.choices:
            return "choice"
        if self.schema.get("type") == "object":
            return "settings" if self.schema.get("properties") else "mapping"
        return "list" if self.schema.get("type") == "array" else "text"

    @property
    def choices(self) -> list[Json]:
        if self.schema.get("type") == "boolean" and "const" not in self.schema:
            return [True, False]
        return [self.schema["const"]] if "const" in self.schema else self.schema.get("enum", [])

    @property
    def types(self) -> set[str]:
        """The JSON types that text typed here may stand for."""
        return {t for v in self.variants for t in v.schema.get("scalars", [v.schema.get("type")])}

    @property
    def format(self) -> str:
        formats = [one.schema["format"] for one in (self, *self.variants) if "format" in one.schema]
        return str(formats[0]).removeprefix("plantline-") if formats else ""

    @property
    def is_bare(self) -> bool:
        """Whether it is an expression even without braces."""
        return self.format in ("expression", "test")

    @property
    def is_templated(self) -> bool:
        return self.format in _TEMPLATED

    @property
    def help(self) -> str:
        return " ".join(str(self.schema.get("description", "")).split())

    @property
    def properties(self) -> dict[str, Json]:
        return dict(self.schema.get("properties", {}))

    @property
    def required(self) -> list[str]:
        return list(self.schema.get("required", ()))

    def fitting(self, value: Json) -> "Shape":
        """The variant that a value is; with no value, the simplest."""
        if isinstance(value, dict):
            fits = [one for one in self.variants if one.kind in ("settings", "mapping")]
            fits.sort(key=lambda one: one._misfit(value))
        elif isinstance(value, list):
            fits = [one for one in self.variants if one.kind == "list"]
        else:
            fits = [one for one in self.variants if one.kind == "text"]
            fits += [one for one in self.variants if one.kind == "choice"]
        return (fits or self.variants or [self])[0]

    def child(self, key: str | int) -> "Shape":
        schema = self.schema
        if isinstance(key, int):
            fixed = schema.get("prefixItems", ())
            inner = fixed[key] if key < len(fixed) else schema.get("items")
        else:
            by_pattern = next(iter(schema.get("patternProperties", {}).values()), None)
            inner = self.properties.get(key) or by_pattern or schema.get("additionalProperties")
        if not inner or inner is True:
            inner = {"format": "plantline-value"} if self.format == "value" else {}
        return self._inner(inner)

    def blank(self) -> Json:
        """The least that makes a value this variant."""
        if self.kind == "settings":
            return {k: one["const"] for k, one in self.properties.items() if "const" in one}
        blanks: dict[str, Json] = {"mapping": {}, "list": [], "text": ""}
        return self.choices[0] if self.choices else blanks[self.kind]

    def _misfit(self, value: dict[str, Json]) -> tuple[bool, int]:
        if self.kind == "mapping":
            return False, 0
        clashes = any(value.get(key, fixed) != fixed for key, fixed in self.blank().items())
        return clashes, len(value.keys() - self.properties.keys())

    def _inner(self, schema: dict[str, Json]) -> "Shape":
        if "$ref" in schema:
            own = {key: value for key, value in schema.items() if key != "$ref"}
            schema = self.definitions[schema["$ref"].rpartition("/")[2]] | own
        return Shape(schema, self.definitions)
