"""The workloads, a module for each subject. Importing one registers them with the harness."""
