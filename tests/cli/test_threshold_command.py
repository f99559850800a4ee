from pathlib import Path

import numpy as np
import polars as pl
import pytest

import oddsmith as od
from oddsmith.cli.tables import SCORE_TABLES

FIVE = "threshold scores.csv --label y --logit z"


def cells(row):
    return row["tp"], row["fp"], row["fn"], row["tn"]


def test_a_rule_chooses_among_the_thresholds_counted(oddsmith):
    found = oddsmith(f'{FIVE} --at 0.3,0.5,0.7 --rule "min fn" --json').json
    assert [cells(row) for row in found["at"]] == [(3, 1, 0, 1), (3, 0, 0, 2), (1, 0, 2, 2)]
    assert found["choice"]["threshold"] == 0.5
    assert oddsmith(f'{FIVE} --at 0.3,0.7 --rule "min fn" --json').json["choice"]["threshold"] == 0.3
    words = oddsmith(f'{FIVE} --at 0.3,0.5,0.7 --rule "min fn"').words
    assert "0.3 ties on misses and has one more false alarm" in words
    assert "0.7 1 0 2 2" in words


def test_changes_and_scales(oddsmith):
    assert [row["row"] for row in oddsmith(f"{FIVE} --at 0.3,0.5 --show changes --json").json["changes"]] == [
        1
    ]
    found = oddsmith("threshold scores.csv --label y --score z --at -0.5,0.5 --json").json
    assert [cells(row) for row in found["at"]] == [(3, 1, 0, 1), (2, 0, 1, 2)]
    assert oddsmith("threshold scores.csv --label y --score z --json").json["at"] is None
    assert "Decisions" not in oddsmith("threshold scores.csv --label y --score z").words


def test_never_raising_an_alarm(oddsmith):
    Path("none.csv").write_text("y,p,n\n1,0,10\n0,0,90\n")
    line = "threshold none.csv --label y --probability p --weights n"
    found = oddsmith(f"{line} --json").json
    assert (cells(found["at"][0]), found["at"][0]["precision"]) == ((0, 0, 10, 90), None)
    assert found["measures"][0]["log_loss"] is None
    words = oddsmith(line).words
    assert "all 10 were missed" in words
    assert "Accuracy is 90%; always answering 0 gives 90%" in words


def test_a_misspelt_event_is_not_counted_among_the_rest(oddsmith):
    Path("typed.csv").write_text("y,z\n" + "bad,1\ngood,0\n" * 50 + "bad.,1\n")
    ran = oddsmith("threshold typed.csv --label y --event bad --logit z")
    assert ran.status == 2
    assert '"bad" and "bad."' in ran.err


@pytest.fixture
def sample(folder):
    random = np.random.default_rng(1)
    z = random.normal(size=600)
    table = pl.DataFrame(
        {"z": z, "other": z + random.normal(size=600), "y": z + random.logistic(size=600) > 0}
    )
    table = table.with_columns(person=np.arange(600) // 3, site=random.choice(["north", "south"], 600))
    table.write_csv("sample.csv")
    return table


def test_every_table_is_printed_and_in_json(oddsmith, sample):
    line = 'threshold sample.csv --label y --logit z --at 0.3,0.6 --costs "fn=5 fp=1" --per site --show '
    line += ",".join(SCORE_TABLES)
    found, lines = oddsmith(f"{line} --json").json, oddsmith(line).out.lower().splitlines()
    for name in SCORE_TABLES:
        assert found[name]
        assert name.replace("_", " ") in lines
    cells = oddsmith("threshold sample.csv --label y --logit z --at 0.3,0.6 --show at --json").json["at"]
    assert [row["cost"] for row in found["costs"]] == [5 * row["fn"] + row["fp"] for row in cells]


def test_subjects_groups_and_comparison(oddsmith, sample):
    line = (
        "threshold sample.csv --label y --logit z --by person --per site --compare other "
        '--rule "recall >= 0.8" --confidence 0.9 --prevalence 0.05'
    )
    a, b = (od.scores("y", logit=name, by="person", table=sample) for name in ("z", "other"))
    choices = [each.choose("recall >= 0.8", confidence=0.9, prevalence=0.05) for each in (a, b)]
    found = oddsmith(f"{line} --json").json
    assert found["choice"]["cut"] == choices[0].cut
    assert found["compare"] == a.compare(b, thresholds=choices).to_dicts()
    assert found["groups"] == a.at(choices[0], by="site", prevalence=0.05).to_dicts()
    words = oddsmith(f"{line} --report scores.html").words
    assert all(part in words for part in ("By site", "b is other", "5% of rows are events"))
    assert Path("scores.html").exists()


def test_a_long_table_is_cut_only_on_the_screen(oddsmith, sample):
    line = "threshold sample.csv --label y --logit z --at 0.2,0.4,0.6,0.8 --show decisions"
    assert "The first 2,000 of 2,400 rows" in oddsmith(line).words
    oddsmith(f"{line} --output all.csv")
    assert pl.read_csv("all.csv").height == 2400


def test_a_marker_that_is_lower_in_events_raises_alarms_up_to_the_threshold(oddsmith):
    Path("marker.csv").write_text("y,ferritin\n1,8\n1,15\n0,22\n1,30\n0,90\n0,140\n")
    line = "threshold marker.csv --label y --score ferritin --direction lower"
    assert cells(oddsmith(f"{line} --at 22 --json").json["at"][0]) == (2, 1, 1, 2)
    assert "Threshold 30 or lower" in oddsmith(f'{line} --rule "min fn" --report marker.html').words
    assert "Rows at or below the line" in " ".join(Path("marker.html").read_text("utf-8").split())


def test_a_rule_may_name_a_rating(oddsmith):
    names = ["normal", "unsure", "ill"]
    ratings = pl.Series(["normal", "normal", "unsure", "unsure", "ill"], dtype=pl.Enum(names))
    pl.DataFrame({"y": [0, 0, 0, 1, 1], "rating": ratings}).write_parquet("rated.parquet")
    line = "threshold rated.parquet --label y --score rating --rule"
    assert cells(oddsmith(f"{line} unsure --json").json["choice"]) == (2, 1, 0, 2)
    assert oddsmith(f"{line} dead").status == 2


def test_decide_keeps_a_files_own_choice_but_makes_no_other_without_rows(oddsmith):
    own = '--rule "recall >= 0.8, fpr <= 0.1" --confidence 0.9'
    first = oddsmith(f'fit credit.csv "Status ~ Age" --event bad --split 60/20/20 {own} --save m.json --json')
    assert oddsmith(f"decide m.json {own} --json").json["choice"] == first.json["choice"]
    for other in (own.replace("0.9", "0.95"), own.replace("0.8", "0.85"), f"{own} --among 0.1,0.5"):
        assert "needs labelled rows" in oddsmith(f"decide m.json {other}").err
    oddsmith('fit credit.csv "Status ~ Age" --event bad --rule "max f1" --save m.json')
    assert "needs labelled rows" in oddsmith('decide m.json --rule "max f1" --prevalence 0.02').err
