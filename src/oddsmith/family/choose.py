"""The families and links that there are, and which of them a fit gets."""

from oddsmith.base.errors import DataError
from oddsmith.base.words import listed, option
from oddsmith.family.binary import Binary
from oddsmith.family.cloglog import ComplementaryLogLog
from oddsmith.family.family import Family
from oddsmith.family.link import Link
from oddsmith.family.logit import LOGIT
from oddsmith.family.multinomial import Multinomial
from oddsmith.family.ordinal import Ordinal
from oddsmith.family.probit import Probit

LINKS: dict[str, Link] = {link.name: link for link in (LOGIT, Probit(), ComplementaryLogLog())}
FAMILIES: dict[str, type[Binary | Multinomial | Ordinal]] = {
    family.kind: family for family in (Binary, Multinomial, Ordinal)
}


def link_named(name: object) -> Link:
    """The link that a user asked for."""
    link = LINKS.get(str(name).strip().lower())
    if link is None:
        choices = listed([option("link", each) for each in LINKS], joiner="or")
        raise DataError(f"The link is {name!r:.60}. Use {choices}.")
    return link


def family_class(labels: int, is_ordered: bool) -> type[Binary | Multinomial | Ordinal]:
    """Binary for two labels. For more, ordinal if they are ordered and multinomial if not."""
    if labels == 2:
        return Binary
    return Ordinal if is_ordered else Multinomial


def family_for(
    labels: int, width: int, *, is_ordered: bool, link: Link, has_intercept: bool, has_offset: bool
) -> Family:
    """The family of an outcome with so many labels, on a design matrix with `width` columns."""
    family = family_class(labels, is_ordered)
    family.check_formula(has_intercept=has_intercept, has_offset=has_offset)
    return family(width, labels, link)


def family_of(kind: str, width: int, labels: int, link: Link = LOGIT) -> Family:
    """The family that is called `kind`."""
    return FAMILIES[kind](width, labels, link)
