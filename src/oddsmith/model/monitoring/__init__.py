"""Whether new rows are like those that a model was fitted to, and whether its guarantee still holds.

`baseline` keeps coarse counts of the training rows, `tally` takes the same counts of new rows in one pass,
and `monitor` compares the two by the tests in `drift`, `rates` and `guarantee`.
"""
