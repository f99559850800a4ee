"""The base of the project's immutable values, and properties that are worked out once."""

import dataclasses
import functools
import sys
from typing import TYPE_CHECKING, Any, TypeVar, dataclass_transform

from msgspec import Struct, field, structs

Value = TypeVar("Value")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Frozen(Struct, frozen=True, dict=True):
    """Like a frozen dataclass, but far quicker to define and to make: both show in a small job's time."""


def replace(value: Value, /, **changes: Any) -> Value:
    """A copy with some fields changed. It takes dataclasses too: public classes are those."""
    copy: Any = structs.replace if isinstance(value, Struct) else dataclasses.replace
    changed: Value = copy(value, **changes)
    return changed


if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):  # noqa: N801 - it stands in for the standard one.
        """Without Python 3.11's lock, which all instances share: it would make our threads take turns."""

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self.attrname] = self.func(instance)
            return value
