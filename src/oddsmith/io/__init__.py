"""Files and folders to tables, and tables to files."""
