"""`oddsmith app`: a front door for people who write no code. It has no statistics, findings or charts.

The page holds one `Analysis` and sends it with each request. `recipe` turns that into the fit, the Python and
the command; `views` lays out the report's sections; `server` has the routes, behind `guard`.
"""
