"""Charts, each a Vega-Lite definition in plain data. `accessors` gives them to users as Altair charts."""
