"""The base of every built-in model's settings."""

from functools import cache
from math import inf
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from hitstream.errors import HitstreamError, suggest
from hitstream.kernels.jit import record_type


class Settings(BaseModel):
    """The docstring under a field is its description in `hitstream models`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def checked(cls, model: str, given: dict[str, Any]) -> Self:
        try:
            return cls(**given)
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            if name not in cls.model_fields:
                message = f"{model} has no setting {name!r}. {suggest(name, cls.model_fields)}"
            else:
                message = f"{model}: {name}={given[name]} is refused. {problem['msg']}."
            raise HitstreamError(message) from None

    def as_record(self) -> Any:
        """The same fields, for compiled code. Floats have 32 bits there, and None is infinity."""
        values = tuple(inf if value is None else value for value in self.model_dump().values())
        return np.array([(*values, False)], _record_type(type(self)))[0]


@cache
def _record_type(settings: type[Settings]) -> np.dtype[Any]:
    kinds: dict[Any, str] = {int: "i8", bool: "?"}
    fields = [(name, kinds.get(field.annotation, "f4")) for name, field in settings.model_fields.items()]
    # A last field of its own keeps numba from taking one model's settings for a subtype of another's.
    return record_type([*fields, (settings.__name__, "?")], align=True)
