"""Draws curves.png. Run it from the repository's root: python docs/images/curves.py"""

import oddsmith as od

model = od.fit("examples/credit.csv", "Status ~ s(.) + s(Income, Job)", event="bad")
chart = model.chart.shapes(["Income", "Seniority", "Amount", "Price", "Home", "s(Income, Job)"])
title = {
    "text": "What predicts a bad loan",
    "subtitle": "Six terms of one logistic model, with 95% bands. Grey bars show where the applicants lie.",
    "anchor": "start",
    "fontSize": 17,
    "subtitleFontSize": 12,
    "subtitlePadding": 6,
    "offset": 18,
}
chart.properties(title=title, padding=20).save("docs/images/curves.png", scale_factor=2)
