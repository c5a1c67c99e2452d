"""How a function is declared and called. Its annotations say what each argument must be."""

from collections.abc import Callable
from inspect import CO_VARARGS
from typing import Any, NamedTuple, TypeVar

from ..errors import ExpressionError, UnplacedError
from ..values import NUMBERS, Date, Number, as_number, number_text, state

Callback = Callable[..., Any]
Implementation = TypeVar("Implementation", bound=Callable[..., Any])

_UNFIT = object()


def _number(value: Any) -> Any:
    number = as_number(value)
    return _UNFIT if number is None else number


def _integer(value: Any) -> Any:
    number = as_number(value)
    return _UNFIT if number is None else int(number)


def _text(value: Any) -> Any:
    if isinstance(value, str):
        return value
    return number_text(value) if type(value) in NUMBERS else _UNFIT


def _only(kind: type) -> Callable[[Any], Any]:
    return lambda value: value if isinstance(value, kind) else _UNFIT


class Parameter(NamedTuple):
    accept: Callable[[Any], Any]
    wanted: str


_PARAMETERS: dict[Any, Parameter] = {
    Any: Parameter(lambda value: value, "a value"),
    Number: Parameter(_number, "a number"),
    int: Parameter(_integer, "a number"),
    str: Parameter(_text, "text"),
    list[Any]: Parameter(_only(list), "an array"),
    dict[str, Any]: Parameter(_only(dict), "an object"),
    Date: Parameter(_only(Date), "a date"),
    Callback: Parameter(lambda value: value if callable(value) else _UNFIT, "a function"),
}
# `| None` marks an argument that may be left out, not one that may be null.
_PARAMETERS |= {annotation | None: parameter for annotation, parameter in _PARAMETERS.items()}
_PARAMETERS[None] = Parameter(_only(type(None)), "null")

_RECEIVERS: dict[Any, tuple[type, ...]] = {
    Any: (str, bool, list, dict, Date),  # numbers have methods of their own
    Number: (int, float),
    str: (str,),
    list[Any]: (list,),
    dict[str, Any]: (dict,),
    Date: (Date,),
}


class Function:
    def __init__(
        self,
        name: str,
        implementation: Callable[..., Any],
        *,
        is_method: bool,
        selects: bool = False,
    ) -> None:
        *annotations, self.result = implementation.__annotations__.values()
        code = implementation.__code__
        self.name = name
        self.implementation = implementation
        self.selects = selects
        self.parameters = [_PARAMETERS[annotation] for annotation in annotations]
        self.variadic = bool(code.co_flags & CO_VARARGS)
        self.receivers = _RECEIVERS[annotations[0]] if is_method else ()
        self._most = code.co_argcount - is_method
        self._least = self._most - len(implementation.__defaults__ or ())

    def takes_callback(self, position: int) -> bool:
        return self.parameters[position : position + 1] == [_PARAMETERS[Callback]]

    def miscount(self, given: int) -> str:
        """What is wrong with this many arguments, if anything."""
        least, most = self._least, self._most
        if least <= given and (self.variadic or given <= most):
            return ""
        if self.variadic:
            count = f"at least {least}"
        else:
            count = f"{least} to {most}" if least < most else str(least or "no")
        noun = "argument" if count in ("1", "at least 1") else "arguments"
        return f"{self.name} takes {count} {noun}, not {given}"


FUNCTIONS: dict[str, Function] = {}
METHODS: dict[str, dict[type, Function]] = {}


def function(*names: str) -> Callable[[Implementation], Implementation]:
    def register(implementation: Implementation) -> Implementation:
        for name in names:
            FUNCTIONS[name] = Function(name, implementation, is_method=False)
        return implementation

    return register


def method(*names: str, selects: bool = False) -> Callable[[Implementation], Implementation]:
    """Declares a method of whatever its first parameter is annotated with.

    One that `selects` gives only parts of its receiver, so its result needs no check of its own.
    """

    def register(implementation: Implementation) -> Implementation:
        for name in names:
            declared = Function(name, implementation, is_method=True, selects=selects)
            METHODS.setdefault(name, {}).update(dict.fromkeys(declared.receivers, declared))
        return implementation

    return register


class CallSite(NamedTuple):
    """One call as the user wrote it. A method's receiver counts as its first argument."""

    whole: str
    arguments: list[str]

    def argument(self, position: int) -> str:
        words = self.arguments[: position + 1]
        spread = next((word for word in words if word.startswith("...")), None)
        return f"an item of {spread[3:]}" if spread else words[position]


def call_method(site: CallSite, name: str, *arguments: Any) -> Any:
    receiver = arguments[0]
    if function := METHODS[name].get(str if isinstance(receiver, str) else type(receiver)):
        return _call(site, function, arguments)
    raise ExpressionError(f"{state(site.argument(0), receiver)}, so it has no method {name}")


def call(site: CallSite, function: Function, *arguments: Any) -> Any:
    return _call(site, function, arguments)


def _call(site: CallSite, function: Function, arguments: tuple[Any, ...]) -> Any:
    parameters = function.parameters
    if len(arguments) != len(parameters) and (
        problem := function.miscount(len(arguments) - bool(function.receivers))
    ):
        raise ExpressionError(f"{site.whole}: {problem}")
    accepted = []
    for position, argument in enumerate(arguments):
        accept, wanted = parameters[position if position < len(parameters) else -1]
        if (value := accept(argument)) is _UNFIT:
            subject = state(site.argument(position), argument)
            raise ExpressionError(f"{subject}, but {function.name} needs {wanted}")
        accepted.append(value)
    try:
        return function.implementation(*accepted)
    except UnplacedError as error:
        raise ExpressionError(f"{site.whole}: {error}") from None
