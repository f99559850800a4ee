"""The paragraph on the rows: their outcome, how they were drawn and divided, and their gaps."""

from oddsmith.base.words import counted, listed
from oddsmith.estimators.imputation.notes import ImputedNote
from oddsmith.inference.study.characteristics import MOST_SKEWNESS
from oddsmith.model.study import flow
from oddsmith.present.paper.methods.design import design_text
from oddsmith.present.paper.study import Study
from oddsmith.present.paper.words import series
from oddsmith.present.wording import sentences

_IMPUTED_BY = {
    "matching": "predictive mean matching",
    "logistic": "logistic regression",
    "polytomous": "multinomial regression",
    "proportional odds": "proportional-odds regression",
}


def rows_paragraph(study: Study) -> str:
    """In the order in which the rows met each step."""
    return sentences(_outcome(study), design_text(study), _split(study), _missing(study), _description(study))


def _outcome(study: Study) -> str:
    model = study.model
    first, *others = model.equations.label_names
    if len(model.setup.response) == 2:
        events, failures = map(study.name, model.setup.response)
        return (
            f"The outcome was the count of {events} against that of {failures}; each trial was one "
            "observation."
        )
    if model.has_rows and model.training("The methods").rows.partitions.rows_are_two_cases:
        return (
            f"The outcome was the share of trials with the event ({study.outcome}); each trial was one "
            "observation."
        )
    if model.event is not None:
        return f"The outcome was {study.outcome} ({others[0]} vs {first})."
    if model.family.shares_slopes:
        return f"The outcome was {study.outcome}, in the ascending categories {series([first, *others])}."
    categories = series([f"{first} (the reference)", *others])
    return f"The outcome was {study.outcome}, with the categories {categories}."


def _split(study: Study) -> str:
    parts = study.model.parts
    if len(parts) == 1:
        return ""
    sets = listed(["training", *parts[1:]])
    return (
        f"The observations were divided into {sets} sets{_way_of_splitting(study)}. "
        "Only the training set was used to fit the model."
    )


def _way_of_splitting(study: Study) -> str:
    """A model file doesn't say."""
    model = study.model
    if not model.has_rows:
        return ""
    setup = model.setup
    plan = model.training("The methods").rows.partitions.plan
    if plan.split_column is not None:
        return f" as marked in {study.name(plan.split_column)}"
    if plan.split_is_given:
        return " beforehand"
    if setup.time is not None:
        return f" in order of {study.name(setup.time)}"
    text = f" at random (seed {setup.seed})"
    if whole := setup.design.whole_groups[-1] if setup.design.whole_groups else setup.subject:
        text += f", with each {study.name(whole)} kept whole"
    return text


def _missing(study: Study) -> str:
    steps = None if study.flow is None else set(study.flow["step"])
    if study.model.imputation is not None:
        return _imputation(study, study.model.imputation, steps)
    if study.model.setup.missing == "indicator":
        return _kept_gaps(study, steps)
    if steps is not None and steps.isdisjoint((flow.NO_OUTCOME, flow.INCOMPLETE)):
        return "No observation was excluded from the fit for missing values."
    return "Observations with a missing outcome or predictor were excluded (complete-case analysis)."


def _imputation(study: Study, record: ImputedNote, steps: set[str] | None) -> str:
    columns = [
        f"{study.name(name)} ({count:,} missing; {_IMPUTED_BY[method]})"
        for name, count, method in zip(record.columns, record.counts, record.methods, strict=True)
    ]
    used = "the outcome and the other predictors"
    if record.auxiliary:
        used = (
            f"the outcome, the other predictors and the auxiliary variables {study.names(record.auxiliary)}"
        )
    texts = [
        f"Missing predictors in {counted(record.rows, 'observation')} were taken to be missing at random, "
        "and were multiply imputed by chained equations compatible with the analysis model "
        f"({record.imputations} imputations of {record.iterations} iterations; seed "
        f"{study.model.setup.seed}).",
        f"We imputed {series(columns)}, using {used}.",
    ]
    if steps is None or flow.NO_OUTCOME in steps:
        texts.append("Any observation without an outcome was excluded.")
    if steps is not None and flow.INCOMPLETE in steps:
        texts.append("Observations that lacked any other value that the model needs were excluded.")
    if len(study.model.parts) > 1:
        texts.append("Held-out observations were not imputed.")
    return sentences(*texts)


def _kept_gaps(study: Study, steps: set[str] | None) -> str:
    """`steps` are those at which rows left, if they are known."""
    encoding = study.model.equations.encoding
    texts = []
    if steps is None or flow.NO_OUTCOME in steps:
        texts.append("Any observation without an outcome was excluded.")
    if factors := [study.variable_name(factor) for factor in encoding.factors if factor.flagged]:
        texts.append(f"Missing values of {series(factors)} formed a category of their own.")
    if numbers := [study.variable_name(number) for number in encoding.numbers if number.flagged]:
        texts.append(
            f"Missing values of {series(numbers)} were given a term of their own (missing-indicator method)."
        )
    if steps is not None and flow.INCOMPLETE in steps:
        texts.append("Observations that lacked any other value that the model needs were excluded.")
    return sentences(*texts) or "No observation was excluded from the fit for missing values."


def _description(study: Study) -> str:
    if study.described is None:
        return ""
    medians = "medians and quartiles"
    if study.options.get("medians") is None:
        medians += f" (where absolute skewness exceeded {MOST_SKEWNESS:g})"
    words = {"count": "counts and percentages", "mean": "means and standard deviations", "median": medians}
    *others, last = (f"as {text}" for kind, text in words.items() if kind in study.described["summary"])
    forms = f"{', '.join(others)}, or {last}" if others else last
    subject = "Characteristics" if study.model.imputation is None else "Observed characteristics"
    return f"{subject} are given {forms}. Groups were compared by standardised mean differences."
