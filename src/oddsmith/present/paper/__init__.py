"""A study's tables, figures and methods for a journal, in Word or Excel.

`study` gathers the results, the modules on tables, figures and methods word them as `parts`, and `word` and
`excel` only lay those out. Start at `write.py`.
"""
