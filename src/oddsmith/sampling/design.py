"""`StudyDesign`: the one record of how a fit's rows were drawn. It is saved with the model."""

from typing import Literal

from msgspec import Struct

ReplicateMethod = Literal["BRR", "Fay", "JK1", "JK2", "JKn", "bootstrap", "SDR"]
LonelyRule = Literal["fail", "adjust", "average", "certainty", "remove"]


class StudyDesign(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What `weights`, `cluster` and their defaults came to. These names are fields of the model file.

    Attributes:
        is_survey: Whether the weights are sampling weights, which say whom a row stands for. Otherwise
            they are frequencies, which say how often it was seen.
        is_declared: Whether the user wrote `od.Sampling`, rather than just giving fractional weights.
        weight_scale: The table's weights times this have mean 1 over the complete training rows.
        cluster: The column of clusters, or of primary sampling units. They are nested in the `strata`.
        cluster_is_default: Whether that is an identifier which was found to repeat.
        population: The column of each stratum's number of units, or of the share that was sampled.
        population_size: The same as one number, for every stratum.
        domain: The column that flags the rows to analyse, or the condition that they meet.
        replicates: The columns of replicate weights. `Sampling` explains the next five fields.
        lonely: What to do about a stratum that has one unit.
        arrays: Those of cluster, strata, population, domain and replicates that came beside the table,
            and so have no name.
        whole_groups: The columns whose groups the split kept whole, so that held-out groups are new ones.
        subject_within: The columns in which the column of subjects is nested.
    """

    is_survey: bool = False
    is_declared: bool = False
    weight_scale: float = 1.0
    cluster: str | None = None
    cluster_is_default: bool = False
    cluster_count: int = 0
    strata: str | None = None
    stratum_count: int = 1
    population: str | None = None
    population_size: float | None = None
    domain: str | None = None
    replicates: tuple[str, ...] = ()
    replicate_count: int = 0
    method: ReplicateMethod | None = None
    rho: float | None = None
    scale: float | None = None
    replicate_scales: tuple[float, ...] = ()
    mse: bool = False
    lonely: LonelyRule = "fail"
    arrays: tuple[str, ...] = ()
    whole_groups: tuple[str, ...] = ()
    subject_within: tuple[str, ...] = ()

    @property
    def has_clusters(self) -> bool:
        """Whether rows come in clusters."""
        return self.cluster is not None or "cluster" in self.arrays

    @property
    def has_strata(self) -> bool:
        """Whether units were sampled within strata."""
        return self.strata is not None or "strata" in self.arrays

    @property
    def has_population(self) -> bool:
        """Whether there is a finite population correction."""
        return self.population is not None or self.population_size is not None or "population" in self.arrays

    @property
    def has_domain(self) -> bool:
        """Whether only some of the sample is analysed."""
        return self.domain is not None or "domain" in self.arrays

    @property
    def has_replicates(self) -> bool:
        """Whether errors come from replicate weights."""
        return self.replicate_count > 0

    @property
    def is_independent(self) -> bool:
        """Whether the design leaves a model's own standard errors as they are."""
        return not (self.is_survey or self.has_clusters)


INDEPENDENT = StudyDesign()
