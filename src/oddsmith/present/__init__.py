"""Terminal tables, charts, the report and the worksheet."""
