"""What a request may ask and what it is answered, with the limits. The OpenAPI description is made from these."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, Final
from urllib.parse import parse_qsl

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from hitstream.errors import suggest
from hitstream.events import MAX_CELL_VALUES, MAX_ID_BYTES
from hitstream.transport.records import MALFORMED

MAX_BODY_BYTES: Final = 1 << 20
MAX_N: Final = 1000
MAX_EXCLUDED: Final = 10_000
MAX_KEYS: Final = 100
DEFAULT_N: Final = 10

Id = Annotated[str, Meta(max_length=MAX_ID_BYTES)] | int
Ids = Annotated[list[Id], Meta(max_length=MAX_CELL_VALUES)]
Attributes = Annotated[dict[str, Ids | Id], Meta(max_length=MAX_KEYS)]


class Refused(Exception):
    def __init__(self, status: int, error: str, field: str | None = None) -> None:
        self.status, self.problem = status, Problem(error, field)


class ListRequest(Struct, kw_only=True, forbid_unknown_fields=True, gc=False):
    n: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_N)] | None,
        Meta(description=f"How many items. By default {DEFAULT_N}, or as many as `among` or `served` has."),
    ] = None
    model: Annotated[str | None, Meta(description="By default, the server's first.")] = None
    where: Annotated[Attributes | None, Meta(description="The allowed values of item attributes.")] = None
    exclude: Annotated[list[Id], Meta(max_length=MAX_EXCLUDED, description="Items to leave out.")] = []


class Recommend(ListRequest, kw_only=True):
    user: Annotated[Id | None, Meta(description="Without it, a new visitor.")] = None
    context: Annotated[dict[str, Id], Meta(max_length=MAX_KEYS, description="As in the events.")] = {}
    user_attributes: Annotated[Attributes, Meta(description="By default, the user's last ones.")] = {}
    recent: Annotated[
        Ids, Meta(description="The user's latest items that are not in the stream, oldest first.")
    ] = []
    among: Annotated[Ids | None, Meta(description="The only items to rank.")] = None
    explain: Annotated[bool, Meta(description="Give each item's strongest reason, if the model can.")] = False
    time: Annotated[
        Annotated[float, Meta(ge=0, le=1e11)] | None,
        Meta(description="Unix seconds. By default, the latest time that the model has learned."),
    ] = None


class Similar(ListRequest, kw_only=True):
    item: Id


class Interleave(Recommend, kw_only=True):
    served: Annotated[Ids | None, Meta(description="Production's list, best first.")] = None
    rival: Annotated[
        str | None, Meta(description="In place of `served`: another of the server's models.")
    ] = None


class Item(Struct, gc=False):
    id: str
    score: Annotated[float | None, Meta(description="It compares within one answer alone.")]
    reason: str | UnsetType = UNSET
    source: Annotated[str | UnsetType, Meta(description="A model's name, `served` or `both`.")] = (
        msgspec.field(default=UNSET, name="from")
    )


class Answer(Struct, gc=False):
    items: list[Item]
    model: str
    seq: Annotated[int, Meta(description="How many events the model has read.")]
    impression: Annotated[
        str | UnsetType | None, Meta(description="Null if the list was not interleaved.")
    ] = UNSET


class Problem(Struct):
    error: str
    field: str | None = None


def from_json[R: ListRequest](body: bytes, shape: type[R]) -> R:
    try:
        return _decoder(shape).decode(body or b"{}")  # type: ignore[no-any-return]
    except msgspec.ValidationError as error:
        raise _invalid(error, shape) from None
    except MALFORMED as error:
        raise Refused(400, f"The body is not JSON: {error}", "body") from None


def from_query_string[R: ListRequest](text: bytes, shape: type[R]) -> R:
    """A list repeats its name or has commas. An object is JSON, or a name for each key: `where.category=hats`."""
    try:
        spread = "&".join(_spread(text.decode(), shape)) if b"," in text else text.decode()
        pairs = parse_qsl(spread, keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise Refused(400, "The query string is not UTF-8.", "query string") from None
    fields: dict[str, Any] = {}
    for name, value in pairs:
        name, dot, key = name.partition(".")
        kind = kinds_of(shape).get(name)
        if kind == "array" and not dot:
            fields.setdefault(name, []).append(value)
        elif kind == "object" and dot and isinstance(values := fields.setdefault(name, {}), dict):
            values[key] = [*_listed(values[key]), value] if key in values else value
        elif name in fields or (dot and kind):
            raise Refused(400, f"`{name}` takes one value.", name)
        else:
            fields[name] = _json(name, value) if kind == "object" else value
    try:
        return msgspec.convert(fields, shape, strict=False)
    except msgspec.ValidationError as error:
        raise _invalid(error, shape) from None


def _spread(text: str, shape: type) -> Iterator[str]:
    """Before decoding, so that a comma within an id can be written as %2C."""
    for pair in text.split("&"):
        name, _, values = pair.partition("=")
        is_list = kinds_of(shape).get(name) == "array" or name.startswith(("where.", "user_attributes."))
        yield from (f"{name}={value}" for value in values.split(",")) if is_list else [pair]


@cache
def kinds_of(shape: type) -> dict[str, str]:
    """The JSON type of each field; of a union, its first."""
    return {name: field.get("anyOf", [field])[0]["type"] for name, field in fields_of(shape).items()}


def fields_of(shape: type) -> dict[str, Any]:
    return msgspec.json.schema(shape)["$defs"][shape.__name__]["properties"]  # type: ignore[no-any-return]


@cache
def _decoder(shape: type) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _json(name: str, text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except MALFORMED:
        raise Refused(
            400, f"`{name}` takes a JSON object, or pairs such as {name}.key=value.", name
        ) from None


def _invalid(error: msgspec.ValidationError, shape: type) -> Refused:
    text = str(error)
    if unknown := re.match(r"Object contains unknown field `(.*)`", text, re.DOTALL):
        name = unknown[1][:80]
        return Refused(400, f"There is no field `{name}`. {suggest(name, kinds_of(shape))}", name)
    field = re.search(r"(?:at `\$\.|required field `)(\w+)", text)
    return Refused(400, text.replace("`$.", "`"), field[1] if field else "body")
