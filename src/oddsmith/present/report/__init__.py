"""The report: the findings laid out as one HTML file that opens offline, with the explorer and What if?."""
