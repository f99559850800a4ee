"""Predictions that come back with a pandas frame's index."""

from support.batches import batch, guaranteed


def test_they_join_to_a_shuffled_frame_by_its_index():
    rows = batch(50, 1)
    frame = rows.to_pandas().rename(index="row {}".format)
    joined = frame.join(guaranteed().predict_pandas(frame.sample(frac=1, random_state=0), interval=True))
    expected = guaranteed().predict(rows, interval=True)
    assert joined["probability"].tolist() == expected["probability"].to_list()
    assert joined["upper"].tolist() == expected["upper"].to_list()


def test_one_row_keeps_its_name():
    frame = batch(5, 1).to_pandas().rename(index="row {}".format)
    assert guaranteed().predict_pandas(frame.loc["row 3"]).index.tolist() == ["row 3"]
