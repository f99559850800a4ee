"""Results for people to read: the summary, the report, the charts and the worksheet.

`findings` words each result once, as `sections`. `summary` and `findings.full` choose among them, and
`terminal`, `notebook` and `report` lay them out.
"""
