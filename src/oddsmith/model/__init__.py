"""The fitted model: its equations, what is known of its fit, and how it scores and decides.

Start at `fitted.FittedModel`. A fresh model has its rows in `training`, and a loaded one has the `results`
that its file kept. `scoring` runs a model over the rows of its fit, and `new_data` over others. Both give a
`scored.Scored`, which carries the fit's design: `new_survey` finds a survey's in another table.
"""
