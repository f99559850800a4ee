"""Changed copies of records.

A record is a msgspec `Struct`. Python takes about thirty times as long to define a dataclass, and a command
defines hundreds before it starts. Dataclasses remain for the public options, and where a `Struct` can't go:
under an abstract class, or with fields that are set after it is made.
"""

import dataclasses
from typing import Any, TypeVar, cast

from msgspec import Struct, structs

Record = TypeVar("Record")


def replace(record: Record, /, **changes: Any) -> Record:
    """A copy with some fields changed, as `copy.replace` gives from Python 3.13."""
    if isinstance(record, Struct):
        return structs.replace(record, **changes)
    return cast(Record, dataclasses.replace(cast(Any, record), **changes))  # noqa: TID251
