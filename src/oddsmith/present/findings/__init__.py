"""Each finding about a model or a set of scores, worded once, as a section of sentences, tables and charts.

`full.Findings` holds them all in reading order. A summary takes some of those without charts.
"""
