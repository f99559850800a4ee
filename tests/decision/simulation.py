"""Draws samples from populations whose truth is known, and counts broken promises and missed intervals.

The tests run part of it. For the tables in docs/methods-thresholds.md: python tests/decision/simulation.py
"""

import math
import sys
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import expit, ndtr, ndtri

from oddsmith import scores
from oddsmith.base.errors import RuleError

DRAWS = 2_000
EVENT_RATE = 0.3
SHIFT = 2.0  # Events score this many standard deviations higher.
LIMITS = {"recall": "recall >= 0.9", "fpr": "fpr <= 0.1", "precision": "precision >= 0.7"}
BAND = "recall >= 0.9, fpr <= 0.1"


@dataclass(frozen=True)
class Population:
    events: int  # Expected in a sample; with subjects, the expected number of subjects that have the event.
    step: float | None = None  # Scores are rounded to multiples of this.
    rows_each: int = 1  # A subject's rows share a label, and their scores have correlation 0.5.
    unscorable: float = 0.0  # The share of events that get no score.

    def __str__(self):
        kind = "continuous"
        if self.step:
            kind = "tied (about 16 values)"
        if self.rows_each > 1:
            kind = f"{self.rows_each} rows a subject"
        if self.unscorable:
            kind = f"{self.unscorable:.0%} of events unscorable"
        return f"{kind} | {self.events * self.rows_each:,}"

    def draw(self, generator):
        """Labels, scores and subjects."""
        count = round(self.events / EVENT_RATE)
        subjects = np.arange(count).repeat(self.rows_each)
        labels = (generator.random(count) < EVENT_RATE)[subjects]
        values = generator.normal(size=count)[subjects]
        if self.rows_each > 1:
            values = (values + generator.normal(size=len(values))) / math.sqrt(2)
        values = values + SHIFT * labels
        if self.step:
            values = np.round(values / self.step) * self.step
        if self.unscorable:
            values[labels & (generator.random(len(values)) < self.unscorable)] = np.nan
        return labels, values, subjects if self.rows_each > 1 else None

    def truth(self, cut):
        if self.step:
            cut = (math.ceil(cut / self.step) - 0.5) * self.step
        recall, fpr = ndtr(SHIFT - cut) * (1 - self.unscorable), ndtr(-cut)
        precision = EVENT_RATE * recall / (EVENT_RATE * recall + (1 - EVENT_RATE) * fpr)
        return {"recall": recall, "fpr": fpr, "precision": precision}

    def breaks(self, rule, choice):
        truth = self.truth(choice.cut)
        if choice.review_cut is not None:
            truth["recall"] = self.truth(choice.review_cut)["recall"]
        broken = {
            "recall": truth["recall"] < 0.9,
            "fpr": truth["fpr"] > 0.1,
            "precision": truth["precision"] < 0.7,
        }
        return any(wrong for measure, wrong in broken.items() if measure in rule)


def failure_rates(population, rules, confidences=(0.95,), draws=DRAWS):
    """For each rule and confidence: the shares of all draws in which the limit failed, and was refused."""
    generator = np.random.default_rng(0)
    tally = {(rule, confidence): np.zeros(2) for rule in rules for confidence in confidences}
    for seed in range(draws):
        labels, values, subjects = population.draw(generator)
        sample = scores(labels, score=values, by=subjects, seed=seed)
        for (rule, confidence), counts in tally.items():
            try:
                counts[0] += population.breaks(rule, sample.choose(rule, confidence=confidence))
            except RuleError:
                counts[1] += 1
    return {key: counts / draws for key, counts in tally.items()}


def true_logit(values):
    return SHIFT * values - SHIFT**2 / 2 + math.log(EVENT_RATE / (1 - EVENT_RATE))


def true_figures():
    """The continuous population's figures at a probability of 0.5, by integration."""
    grid, width = np.linspace(-9, 11, 200_001, retstep=True)
    events = EVENT_RATE * np.exp(-((grid - SHIFT) ** 2) / 2) * width / math.sqrt(2 * math.pi)
    others = (1 - EVENT_RATE) * np.exp(-(grid**2) / 2) * width / math.sqrt(2 * math.pi)
    right, wrong = expit(true_logit(grid)), expit(-true_logit(grid))
    caught, flagged = EVENT_RATE * ndtr(SHIFT - grid), (1 - EVENT_RATE) * ndtr(-grid)
    rates = Population(0).truth(-true_logit(0) / SHIFT)
    return rates | {
        "auc": ndtr(SHIFT / math.sqrt(2)),
        "average_precision": events @ (caught / (caught + flagged)) / EVENT_RATE,
        "ks": 2 * ndtr(SHIFT / 2) - 1,
        "brier": events @ wrong**2 + others @ right**2,
        "log_loss": -events @ np.log(right) - others @ np.log(wrong),
        "f1": 2 / (1 / rates["recall"] + 1 / rates["precision"]),
        "threshold": expit(true_logit(SHIFT + ndtri(0.1))),  # Of the rule "recall >= 0.9".
    }


def coverage(population, names, draws=DRAWS, resamples=1_000):
    """The share of draws in which each 95% interval holds the truth."""
    generator, truth = np.random.default_rng(1), true_figures()
    covered = dict.fromkeys(names, 0)
    resampled = [name for name in names if name in ("average_precision", "ks", "brier", "log_loss", "f1")]
    for seed in range(draws):
        labels, values, subjects = population.draw(generator)
        sample = scores(labels, logit=true_logit(values), by=subjects, seed=seed)
        row = sample.at(0.5).row(0, named=True) | sample.measures().row(0, named=True)
        ends = {name: (row.get(f"{name}_lower"), row.get(f"{name}_upper")) for name in names}
        asked = [(resampled, 0.5)] if resampled else []
        asked += [(["threshold"], sample.choose("recall >= 0.9"))] if "threshold" in names else []
        for measures, threshold in asked:
            table = sample.bootstrap(*measures, threshold=threshold, resamples=resamples, most=2_000)
            ends |= {
                name: (low, high) for name, low, high in table.select("measure", "lower", "upper").rows()
            }
        for name, (low, high) in ends.items():
            covered[name] += low <= truth[name] <= high
    return {name: count / draws for name, count in covered.items()}


# From a generator, some labels and an AUC, to scores.
SHAPES = {
    "normal": lambda random, labels, auc: random.normal(size=len(labels)) + labels * ndtri(auc) * 2**0.5,
    "events twice as spread": lambda random, labels, auc: (
        random.normal(size=len(labels)) * (1 + labels) + labels * ndtri(auc) * 5**0.5
    ),
    "exponential": lambda random, labels, auc: (
        -random.exponential(size=len(labels)) * np.where(labels, 1 / auc - 1, 1)
    ),
    "some events hidden": lambda random, labels, auc: (
        random.normal(size=len(labels)) + 4 * labels * (random.random(len(labels)) < 2 * auc - 1)
    ),
    "five ratings": lambda random, labels, auc: np.round(
        random.normal(size=len(labels)) + (labels - 0.5) * ndtri(auc) * 2**0.5
    ).clip(-2, 2),
    # Many cuts share the greatest gap, which is the hardest case for KS.
    "uniform": lambda random, labels, auc: random.random(len(labels)) + labels * (1 - (2 - 2 * auc) ** 0.5),
}
RANKING = ["auc", "average_precision", "ks"]


def ranking_coverage(shape, auc, prevalence, events=60, draws=700):
    """For each of RANKING: how often its 95% interval holds the truth, and its mean width as a multiple of
    that of the central 95% of the estimates. The truth is scikit-learn's or SciPy's, on 600,000 scores."""
    from scipy.stats import ks_2samp
    from sklearn.metrics import average_precision_score, roc_auc_score

    generator = np.random.default_rng(2)
    labels = np.arange(600_000) % 2 == 1
    values, weights = SHAPES[shape](generator, labels, auc), np.where(labels, prevalence, 1 - prevalence)
    truth = np.array(
        [
            roc_auc_score(labels, values),
            average_precision_score(labels, values, sample_weight=weights),
            ks_2samp(values[labels], values[~labels], method="asymp").statistic,
        ]
    )
    found = []
    for seed in range(draws):
        labels = generator.random(round(events / prevalence)) < prevalence
        sample = scores(labels, score=SHAPES[shape](generator, labels, auc), seed=seed)
        rest = sample.bootstrap(*RANKING[1:], resamples=100)["estimate", "lower", "upper"].rows()
        found.append([sample.measures()["auc", "auc_lower", "auc_upper"].row(0), *rest])
    estimates, lower, upper = np.transpose(found, (2, 0, 1))
    spread = np.subtract(*np.quantile(estimates, [0.975, 0.025], axis=0))
    return ((lower <= truth) & (truth <= upper)).mean(axis=0), (upper - lower).mean(axis=0) / spread


def print_ranking():
    print("| Scores | AUC | " + " | ".join(f"`{name}`" for name in RANKING) + " |")
    print("|---|--:|" + "--:|" * len(RANKING))
    for shape, auc in product(SHAPES, (0.6, 0.75, 0.92, 0.98)):
        found = np.array([ranking_coverage(shape, auc, prevalence) for prevalence in (0.05, 0.3, 0.6)])
        pairs = zip(*found.mean(axis=0), strict=True)
        cells = [f"{covered:.1%} ({width:.2f})" for covered, width in pairs]
        print(f"| {shape} | {auc} | " + " | ".join(cells) + " |", flush=True)


def print_guarantees():
    rules = [*LIMITS.values(), BAND]
    print("| Scores | Events | " + " | ".join(f"`{rule}`" for rule in LIMITS.values()) + " | Band |")
    print("|---|--:|" + "---|" * len(rules))
    populations = [Population(events, step) for step in (None, 0.5) for events in (60, 500, 5_000)]
    for population in [*populations, Population(100, rows_each=5), Population(500, unscorable=0.04)]:
        rates = failure_rates(population, rules, (None, 0.95))
        cells = []
        for rule in rules:
            (plain, _), (failed, refused) = rates[rule, None], rates[rule, 0.95]
            cells.append(
                f"{plain:.1%} → {failed:.1%}" + (f" ({refused:.0%} refused)" if refused >= 0.005 else "")
            )
        print(f"| {population} | " + " | ".join(cells) + " |", flush=True)


def print_coverage():
    names = ["recall", "precision", "auc", "average_precision", "ks", "brier", "log_loss", "f1", "threshold"]
    print("| Scores | Events | " + " | ".join(f"`{name}`" for name in names) + " |")
    print("|---|--:|" + "--:|" * len(names))
    for population in (Population(60), Population(500), Population(5_000), Population(100, rows_each=5)):
        rates = coverage(population, names, resamples=200)
        print(f"| {population} | " + " | ".join(f"{rates[name]:.1%}" for name in names) + " |", flush=True)


if __name__ == "__main__":
    for table in sys.argv[1:] or ["guarantees", "coverage", "ranking"]:
        {"guarantees": print_guarantees, "coverage": print_coverage, "ranking": print_ranking}[table]()
        print()
