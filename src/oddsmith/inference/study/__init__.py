"""What describes a study's rows: tallies of each column, and the table of characteristics."""
