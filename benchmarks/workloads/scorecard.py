"""From a table to a card of whole points: the bins, the fit and the rounding."""

import oddsmith as od
from benchmarks import synthetic
from benchmarks.harness import Contest, Peer, workload


@workload("scorecard", "Scorecard: bins and points, 300k x 16", target=10)
def scorecard():
    table = synthetic.frame(300_000, 12, (3, 5, 12, 40))
    table.loc[::10, "x1"] = None
    names = list(table.columns[:-1])

    def ours():
        return od.fit(table, "y ~ bins(.)").to_points(base=600, odds=50, double=20).scorecard()

    def peer():
        from optbinning import BinningProcess, Scorecard
        from sklearn.linear_model import LogisticRegression

        card = Scorecard(
            BinningProcess(names, categorical_variables=names[12:]),
            LogisticRegression(),
            scaling_method="pdo_odds",
            scaling_method_params={"scorecard_points": 600, "odds": 50, "pdo": 20},
            rounding=True,
        )
        return card.fit(table[names], table["y"]).table()

    return Contest(ours, [Peer("optbinning", peer, "optbinning")])
