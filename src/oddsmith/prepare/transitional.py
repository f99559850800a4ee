"""TRANSITIONAL: goes when model.scoring has its bodies."""

# mypy: ignore-errors
from functools import partial

import numpy as np

from oddsmith.family.choose import family_class
from oddsmith.prepare.partitions import _call_on_rows
from oddsmith.sampling.splits import Selection


class OldScoring:
    @property
    def kind(self):
        return family_class(len(self.labels), self.is_ordered).kind

    def check_room(self, purpose):
        from oddsmith.decision import bins
        from oddsmith.model.pooled import too_many_rows

        if not self.in_memory and self.engine.rows > bins.MOST_SCORES:
            raise too_many_rows(purpose)

    def scored(self, part, equations):
        if self.in_memory:
            rows = self.partitions.whole()
            selection = rows.selections[part]
            logits = equations.linear_predictors(rows.values, selection.rows)
            return self._held(rows, equations, logits, selection, name=part, fitted=part == "train")
        if vars(self).get("_last", [None])[0] is not equations:
            roles = {part: {"name": part, "fitted": part == "train"} for part in self.parts}
            self._last = equations, self._gather(partial(_mark_parts, equations), equations, roles)
        return self._last[1][part]

    def _held(self, rows, equations, logits, selection, **role):
        from oddsmith.model.scored import Scored
        from oddsmith.prepare.split_cases import score_context

        context = score_context(rows.cases, selection.rows, rows.units.subject_codes, self.setup)
        context |= {"times": selection.pick(rows.units.times), **role}
        return Scored(equations, logits, selection.pick(rows.codes), selection.weights, context)

    def _marking(self, mark, edges):
        from oddsmith.model.pooled import Marking

        own = self.partitions
        return Marking(own._fit_columns, partial(_call_on_rows, mark, own.reader), own.states, edges)

    def _gather(self, mark, equations, roles):
        from oddsmith.model.pooled import context_of, gather_scored

        contexts = {part: context_of(self.setup, self.dataset) | role for part, role in roles.items()}
        return gather_scored(self._marking(mark, self.time_edges), equations, contexts, self.part_sizes)

    def whole_table(self, equations):
        from oddsmith.model.pooled import gather_scored
        from oddsmith.model.scored import Scored

        if self.in_memory:
            rows = self.partitions.whole()
            logits = equations.linear_predictors(rows.values)
            return Scored(equations, logits, np.zeros_like(rows.codes), rows.weights, {})
        marking = self._marking(partial(_mark_all, equations), None)
        return gather_scored(marking, equations, {"table": {}}, {"table": self.case_count})["table"]

    def out_of_fold(self, refit):
        fits = [refit(engine) for engine in self.fold_engines()]
        assignment = self.engine.fold_assignment()
        if self.in_memory:
            rows = self.partitions.whole()
            return self._held(
                rows, fits[-1], *_held_out(fits, assignment, rows), name="train", out_of_fold=True
            )
        roles = {"train": {"name": "train", "out_of_fold": True}}
        return self._gather(partial(_mark_folds, fits, assignment), fits[-1], roles)["train"]


def _marked(piece, logits, selection):
    from oddsmith.model.pooled import Marked

    rows, units = selection.row_numbers(len(piece.codes)), piece.units
    beside = (selection.pick(each) for each in (units.subjects, units.subject_keys, units.times))
    source = piece.cases.source_rows(rows)
    return Marked(logits, piece.codes[rows], selection.weights, source, piece.cases.source.height, *beside)


def _mark_parts(equations, rows):
    return {
        part: _marked(rows, equations.linear_predictors(rows.values, own.rows), own)
        for part, own in rows.selections.items()
    }


def _mark_all(equations, piece):
    from oddsmith.model.pooled import Marked

    labels, rows = np.zeros_like(piece.codes), np.arange(len(piece.codes))
    return {
        "table": Marked(equations.linear_predictors(piece.values), labels, piece.weights, rows, len(rows))
    }


def _mark_folds(fits, assignment, rows):
    return {"train": _marked(rows, *_held_out(fits, assignment, rows))}


def _held_out(fits, assignment, piece):
    values, whole = piece.values, piece.selections["train"]
    folds = assignment.folds(piece.units, piece.training)
    rows, every = piece.training.row_numbers(values.count), whole.row_numbers(values.count)
    pieces = []
    for equations, held in zip(fits, folds.held, strict=True):
        outside = np.flatnonzero(held)
        logits = equations.linear_predictors(values, rows[outside])
        pieces.append((rows[outside], held[outside].astype(float), logits))
    dropped = np.flatnonzero(~np.isin(every, rows, assume_unique=True))
    counts = np.ones(len(dropped)) if whole.weights is None else whole.weights[dropped]
    pieces.append((every[dropped], counts, np.full((len(pieces[0][2]), len(dropped)), np.nan)))
    cases, weights, logits = (np.concatenate(each, axis=-1) for each in zip(*pieces, strict=True))
    order = np.argsort(cases, kind="stable")
    return logits[:, order], Selection(cases[order], None if whole.weights is None else weights[order])
