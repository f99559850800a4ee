"""Codes and their value labels are both kept, in a fit and when scoring."""

import numpy as np
import polars as pl
import pytest
from support.columns import outcomes, plain_slope, probabilities, slope, terms, write_labelled

import oddsmith as od

REGIONS = {1: "north", 2: "south", 3: "east", 4: "west"}
CHILDREN = {1: "0", 2: "1", 3: "2", 4: "3+"}
CODES = np.arange(400) % 4 + 1
Y = outcomes(CODES - 2.5)
RATES = [Y[code == CODES].mean() for code in (1, 2, 3, 4)]


@pytest.fixture(params=["sav", "dta"])
def saved(request, tmp_path):
    def save(codes, labels, y=None, name="new"):
        columns = {"x": codes} if y is None else {"x": codes, "y": y}
        return write_labelled(tmp_path / f"{name}.{request.param}", columns, {"x": labels} if labels else {})

    return save


@pytest.fixture(params=["fresh", "loaded", "streamed"])
def trained(request, saved, tmp_path):
    def train(labels, codes=CODES, **options):
        path = saved(codes, labels, Y, "training")
        model = od.fit(path, "y ~ x", stream=request.param == "streamed", **options)
        if request.param != "loaded":
            return model
        model.save(tmp_path / "model.json")
        return od.load(tmp_path / "model.json")

    return train


@pytest.mark.parametrize("labels", [REGIONS, CHILDREN])
def test_new_rows_are_scored_by_their_codes_however_many_are_labelled(trained, saved, labels):
    model = trained(labels)
    for known in (labels, {1: labels[1], 4: labels[4]}, {}, {1: "nord", 2: "sud", 3: "est", 4: "ouest"}):
        assert probabilities(model, saved([1, 2, 3, 4, 9], known)) == pytest.approx([*RATES, None])
    assert probabilities(model, {"x": [1, 2, 3, 4]}) == pytest.approx(RATES)
    assert probabilities(model, {"x": list(labels.values())}) == pytest.approx(RATES)


def test_a_file_that_numbers_the_labels_differently_goes_by_its_labels(trained, saved):
    encoded = {1: "east", 2: "islands", 3: "north"}
    found = probabilities(trained(REGIONS), saved([1, 2, 3], encoded))
    assert found == pytest.approx([RATES[2], None, RATES[0]])
    assert probabilities(trained(REGIONS), saved([1], {1: "islands"})) == [None]


def test_a_text_file_may_hold_codes_or_labels(trained, tmp_path):
    (path := tmp_path / "new.csv").write_text("id,x\na,2\nb,east\nc,4.0\nd,5\n")
    assert probabilities(trained(REGIONS), path) == pytest.approx([*RATES[1:], None])
    path.write_text("id,x\na,0\nb,1\nc,3+\nd,4\n")
    found = trained(CHILDREN).predict(path)
    assert found["probability"].to_list() == pytest.approx([RATES[0], None, RATES[3], RATES[3]])
    assert "one level's code and another's label" in found["problem"][1]


def test_new_rows_are_grouped_by_their_labels(trained, saved):
    scores = trained(REGIONS).scores(saved(CODES, REGIONS, Y))
    assert scores.at(0.5, by="x").to_series().cast(str).to_list() == list(REGIONS.values())


def test_the_code_1_is_not_taken_for_yes(trained):
    model = trained({1: "No", 2: "Yes"}, codes=(CODES + 1) // 2)
    rates = [np.mean(RATES[:2]), np.mean(RATES[2:])]
    assert probabilities(model, {"x": ["1", "2", "no", "Y", "0"]}) == pytest.approx([*rates, *rates, None])


def test_one_unlabelled_code_leaves_a_factor(trained):
    codes = np.where(np.arange(400) % 23 == 0, 99, CODES)
    assert terms(trained(REGIONS, codes)) == ["x[south]", "x[east]", "x[west]", "x[99]"]
    assert terms(trained({1: "north", 2: "south", 4: "west"})) == ["x[south]", "x[3]", "x[west]"]


def test_a_scale_labelled_at_its_ends_stays_a_number(trained, saved):
    ends = {1: "poor", 4: "excellent"}
    model = trained(ends)
    assert slope(model) == pytest.approx(plain_slope(CODES, Y))
    assert probabilities(model, saved([1, 4], ends)) == probabilities(model, {"x": [1, 4]})


@pytest.mark.parametrize(
    ("labels", "measure", "is_factor"),
    [
        ({1: "north", 2: "south"}, "nominal", True),
        ({1: "none", 2: "one"}, "scale", False),
        ({1: "poor", 4: "excellent"}, "nominal", False),
        ({}, "nominal", False),
    ],
)
def test_the_level_of_measurement_counts_where_the_labels_leave_it_open(tmp_path, labels, measure, is_factor):
    path = tmp_path / "table.sav"
    write_labelled(
        path, {"x": CODES, "y": Y}, {"x": labels} if labels else {}, variable_measure={"x": measure}
    )
    assert (od.read(path)["x"].dtype == pl.Enum) == is_factor


def test_two_codes_with_one_label_stay_two_levels(trained, saved):
    labels = {1: "north", 2: "south", 3: "Other", 4: "other"}
    model = trained(labels)
    assert terms(model) == ["x[south]", "x[Other (3)]", "x[other (4)]"]
    assert probabilities(model, saved([3, 4], labels)) == pytest.approx(RATES[2:])
    assert probabilities(model, saved([4], {1: "north", 4: "other"})) == pytest.approx(RATES[3:])


@pytest.mark.parametrize("labels", [REGIONS, CHILDREN])
def test_a_model_of_plain_labels_or_plain_codes_reads_a_labelled_file(saved, labels):
    for column in (pl.Series([labels[code] for code in CODES]), pl.Series(CODES)):
        model = od.fit({"x": column, "y": Y}, "y ~ C(x)")
        assert probabilities(model, saved([1, 2, 3, 4, 9], labels)) == pytest.approx([*RATES, None])


@pytest.mark.parametrize("stream", [False, True])
def test_files_that_label_a_code_differently_are_refused(tmp_path, stream):
    columns = {"x": CODES, "z": CODES % 3, "y": Y}
    write_labelled(tmp_path / "a.dta", columns, {"x": REGIONS})
    write_labelled(tmp_path / "b.dta", columns, {"x": REGIONS | {1: "east", 3: "north"}})
    with pytest.raises(od.DataError, match=r'code 1 is "north" in a\.dta, but "east" in b\.dta'):
        od.fit(tmp_path, "y ~ .", stream=stream)
    assert terms(od.fit(tmp_path, "y ~ . - x", stream=stream)) == ["z"]


def test_several_stray_codes_leave_a_factor_a_factor(trained):
    codes = CODES.copy()
    codes[:8] = [5, 6, 7, 8] * 2
    expected = ["south", "east", "west", "5", "6", "7", "8"]
    assert terms(trained(REGIONS, codes)) == [f"x[{level}]" for level in expected]


@pytest.mark.parametrize(
    ("code", "label"), [(97, "keine Angabe"), (98, "No sabe"), (0, "NIU"), (90, "No opinion"), (17, "Unsure")]
)
def test_a_labelled_non_answer_near_the_values_is_refused(trained, code, label):
    ages = np.where(np.arange(400) < 12, code, np.arange(400) % 72 + 18)
    with pytest.raises(od.DataError, match=rf'x holds {code} \("{label}"\)'):
        trained({code: label}, ages)
    expected = plain_slope(ages[12:], Y[12:])
    assert slope(trained({code: label}, ages, na=[label])) == pytest.approx(expected)


def test_a_labelled_limit_is_a_value(trained):
    ages = np.where(np.arange(400) < 12, 97, np.arange(400) % 72 + 18)
    assert slope(trained({97: "97 or older"}, ages)) == pytest.approx(plain_slope(ages, Y))


def test_each_file_of_a_folder_keeps_its_own_rows(tmp_path):
    """The files are read on several threads."""
    for number in range(12):
        write_labelled(
            tmp_path / f"{number:02}.dta", {"x": CODES, "part": 0 * CODES + number}, {"x": REGIONS}
        )
    assert od.read(tmp_path)["part"].to_list() == [number for number in range(12) for _ in CODES]
