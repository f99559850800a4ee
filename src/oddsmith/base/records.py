"""What records need beyond their fields: changed copies, and properties that are worked out once.

A record is a msgspec `Struct`, with `dict=True` if it caches properties. Python takes far longer to define a
dataclass, and a command defines hundreds of records before it starts. Dataclasses remain for the public
options, and where a `Struct` can't go: under an abstract class, or with fields that are set after it is made.
"""

import dataclasses
import functools
import sys
from typing import TYPE_CHECKING, Any, TypeVar, cast

from msgspec import Struct, structs

Record = TypeVar("Record")


def replace(record: Record, /, **changes: Any) -> Record:
    """A copy with some fields changed, as `copy.replace` gives from Python 3.13."""
    if isinstance(record, Struct):
        return structs.replace(record, **changes)
    return cast(Record, dataclasses.replace(cast(Any, record), **changes))  # noqa: TID251


if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):  # noqa: N801 - it stands in for the standard one.
        """Without Python 3.11's lock, which all instances share: it would make our threads take turns."""

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            value = self.func(instance)
            instance.__dict__[self.attrname] = value
            return value
