"""A model as a Python object: it is pickled, saved and let go, and never changes."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse

import oddsmith as od

FORMULA = "Status ~ Age + Income + Price + Job"


@pytest.mark.parametrize("options", [{}, {"penalty": "lasso"}, {"penalty": "firth", "split": (60, 20, 20)}])
def test_a_pickled_model_can_do_all_that_it_could(credit, options, tmp_path):
    model = od.fit(credit, FORMULA, **options).decide("max f1")
    summary = model.summary()
    copy = pickle.loads(pickle.dumps(model))
    assert str(copy) == summary
    assert_frame_equal(copy.predict(credit), model.predict(credit), check_exact=True)
    assert copy.decide("max mcc").choice == model.decide("max mcc").choice
    assert_frame_equal(
        pickle.loads(pickle.dumps(model.scores())).at(0.3, by="Job"), model.scores().at(0.3, by="Job")
    )
    model.save(tmp_path / "model.json")
    loaded = pickle.loads(pickle.dumps(od.load(tmp_path / "model.json")))
    assert_frame_equal(loaded.predict(credit), model.predict(credit), check_exact=True)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_pickled_model_of_a_matrix(credit, form):
    model = od.fit(form(credit[["Age", "Price"]].to_numpy()), credit.Status)
    assert_frame_equal(pickle.loads(pickle.dumps(model)).effects(), model.effects())


def test_a_loaded_model_has_the_same_intervals_on_its_fit(credit, tmp_path):
    model = od.fit(credit, FORMULA, split=(60, 20, 20))
    model.save(tmp_path / "model.json")
    lower, upper = model.scores("test").measures()["auc_lower", "auc_upper"].row(0)
    assert f"({lower:.3f} to {upper:.3f})" in str(od.load(tmp_path / "model.json"))


@pytest.mark.parametrize("options", [{}, {"split": (0.6, 0.2, 0.2)}, {"penalty": "ridge"}])
def test_a_matrix_is_let_go_with_its_model(options):
    generator = np.random.default_rng(0)
    matrix = generator.normal(size=(5_000, 8))
    model, held = od.fit(matrix, generator.integers(0, 2, 5_000), **options), weakref.ref(matrix)
    gc.disable()  # Or the cycle collector might happen by, and hide a cycle.
    try:
        model = model.decide("max f1")
        del matrix
        assert held() is not None
        del model
        assert held() is None
    finally:
        gc.enable()


def test_editing_a_table_of_coefficients_leaves_the_next_one_alone(credit):
    model = od.fit(credit, "Status ~ Age")
    edited = model.coefficients()
    edited[0, "term"] = "Constant"
    assert model.coefficients()["term"].to_list() == ["Intercept", "Age"]
