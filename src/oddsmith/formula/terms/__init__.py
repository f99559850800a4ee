"""The kinds of variable that terms are made of, one to a file. `interface` says how to add one."""
