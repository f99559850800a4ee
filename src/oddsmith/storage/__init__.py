"""The model file: readable JSON that is checked on the way in, and in which nothing is ever run.

`file` saves and loads. `schema`, `summary` and `notes` are the format, and `conversion` goes between it and a
`FittedModel`. `checks` and `agreement` refuse what no fit could have written. `format_1` alone knows the
earlier format.
"""
