"""The tables that a study reports of a model: its rows' flow and characteristics, and its crude fits."""
