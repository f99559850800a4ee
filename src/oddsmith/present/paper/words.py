"""Lists and abbreviations, as a paper writes them."""

from collections.abc import Sequence

from oddsmith.base.words import listed

_MOST_NAMED = 40
_MEANINGS = {
    "AUC": "area under the receiver operating characteristic curve",
    "CI": "confidence interval",
    "df": "degrees of freedom",
    "FMI": "fraction of missing information",
    "IQR": "interquartile range",
    "NE": "not estimable",
    "OR": "odds ratio",
    "SD": "standard deviation",
    "SE": "standard error",
    "SMD": "absolute standardised mean difference",
}


def series(names: Sequence[str]) -> str:
    """Names that hold commas are set apart by semicolons."""
    if not 2 < len(names) <= _MOST_NAMED or not any("," in name for name in names):
        return listed(names, most=_MOST_NAMED)
    return f"{'; '.join(names[:-1])}; and {names[-1]}"


def abbreviations(**are_used: bool) -> str:
    """The sentence under a table that spells out those that it uses."""
    entries = [f"{short}, {meaning}" for short, meaning in _MEANINGS.items() if are_used.get(short)]
    return f"{'; '.join(entries)}." if entries else ""
