"""The notes about how a mixed model was estimated."""

from oddsmith.base.words import listed, option
from oddsmith.formula.syntax import quoted
from oddsmith.notes.note import Note


class MixedSeparationNote(Note, frozen=True, kw_only=True, tag="mixed_separation"):
    """The `columns` separate the labels, and were given a normal prior with this standard deviation."""

    kind = "separation"
    std_dev: float

    @property
    def message(self) -> str:
        """The note in sentences."""
        names = listed(self.columns)
        return (
            f"The labels of some or all rows are separated by {names}, so no maximum-likelihood estimate "
            f"exists. The coefficients of {names} were given a normal prior, with a standard deviation of "
            f"{self.std_dev:g} in log-odds, so their sizes and intervals depend on it. Merge any level "
            "that lacks a label, or take the term out."
        )


class SingularTermNote(Note, frozen=True, kw_only=True, tag="singular_term"):
    """The covariance of a random `term` is on its boundary. If it `is_zero`, it is wholly so."""

    kind = "singular"
    term: str
    is_zero: bool

    @property
    def message(self) -> str:
        """The note in sentences."""
        if self.is_zero:
            return (
                f"The variance of {self.term} is estimated as zero: the groups differ no more than chance "
                "would make them. Its upper limit shows how large it may be."
            )
        return (
            f"The effects of {self.term} are estimated as perfectly correlated, so the rows can't tell all "
            "their variances apart. The fit is valid, and a term with fewer slopes may do as well."
        )


class UnsettledNodesNote(Note, frozen=True, kw_only=True, tag="unsettled_nodes"):
    """The most `nodes` still moved the estimates."""

    kind = "quadrature"
    nodes: int

    @property
    def message(self) -> str:
        """The note in sentences."""
        return (
            f"The groups of {listed(self.columns)} differ so much that the estimates were still moving at "
            f"{self.nodes} nodes, so they are approximate. For effects that are averaged over the groups, "
            f"take the random term out and give {option('cluster', self.columns[0])}."
        )


class HugeVarianceNote(Note, frozen=True, kw_only=True, tag="huge_variance"):
    """The effects of a random `term` all but decide the labels."""

    kind = "huge_variance"
    term: str

    @property
    def message(self) -> str:
        """The note in sentences."""
        return (
            f"The variance of {self.term} is so large that, within its groups, the labels are all but "
            "constant or separated. The coefficients grow with it, so don't trust their sizes. For effects "
            "that are averaged over the groups, take the random effects out and give "
            f"{option('cluster', self.columns[0])}."
        )


class ConfoundedVariancesNote(Note, frozen=True, kw_only=True, tag="confounded_variances"):
    """The likelihood is flat along some combination of the variances of these `terms`."""

    kind = "confounded_variances"
    terms: tuple[str, ...]

    @property
    def message(self) -> str:
        """The note in sentences."""
        return (
            f"The rows can't tell the variances of {listed(self.terms)} apart, so other values fit just as "
            "well. The coefficients are unaffected. Look for two groupings that are the same, or for a slope "
            "whose column never varies within a group."
        )


class FewGroupsNote(Note, frozen=True, kw_only=True, tag="few_random_groups"):
    """The `grouping` has too few `groups` to estimate a variance well."""

    kind = "few_groups"
    grouping: str
    groups: int

    @property
    def message(self) -> str:
        """The note in sentences."""
        as_factor = ":".join(f"C({quoted(name)})" for name in self.columns)
        return (
            f"{self.grouping} has only {self.groups} groups, which say little about their variance. It tends "
            "to come out too small, and so do the errors of terms that vary only between the groups. A plain "
            f"term, {as_factor}, usually serves better."
        )
