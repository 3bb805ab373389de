"""A JSON Schema from a function's type hints, and arguments as the hinted types."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import pydantic
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from reachgate.adapters.errors import ToolError

Function = Callable[..., Any]


class _SchemaGenerator(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        """Declare a Decimal as a number only, so that conditions and budgets can compare it."""
        both = super().decimal_schema(schema)
        return dict(both.get("anyOf", [both])[0])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Signature:
    """A function's parameters as a JSON Schema. `schema` is None if the hints cannot give one."""

    def __init__(self, function: Function) -> None:
        self.schema: dict[str, Any] | None = None
        try:
            parameters = inspect.signature(function, eval_str=True).parameters.values()
            fields: dict[str, Any] = {
                f"field_{index}": _field(parameter)
                for index, parameter in enumerate(parameters)
                if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            }
            # If one of these were omitted, the function would get the `Field` object as its value.
            self._field_defaults = {p.name for p in parameters if isinstance(p.default, FieldInfo)}
            open_ended = any(p.kind is p.VAR_KEYWORD for p in parameters)
            config = pydantic.ConfigDict(extra="allow" if open_ended else "ignore")
            self._model = pydantic.create_model("Arguments", __config__=config, **fields)
            self.schema = self._model.model_json_schema(schema_generator=_SchemaGenerator)
        except Exception:  # Reading a hint runs it, so this can be any error.
            return  # Fine for a function whose parameters are written out.
        del self.schema["title"]

    def typed(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Convert the arguments to the hinted types, such as a `date` or a model."""
        try:
            values = self._model.model_validate(arguments)
        except pydantic.ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ToolError("; ".join(problems)) from None
        fields = self._model.model_fields.items()
        wanted = arguments.keys() | self._field_defaults
        return arguments | {f.alias: getattr(values, n) for n, f in fields if f.alias in wanted}


def _field(parameter: inspect.Parameter) -> tuple[Any, Any]:
    hint = Any if parameter.annotation is parameter.empty else parameter.annotation
    if isinstance(parameter.default, FieldInfo):  # FastAPI's style: `top: int = Field(le=9)`.
        return Annotated[hint, parameter.default], pydantic.Field(alias=parameter.name)
    default = ... if parameter.default is parameter.empty else parameter.default
    return hint, pydantic.Field(default, alias=parameter.name)
