"""Choosing the best epoch and keeping its checkpoint, for every framework.

1. `monitored` reads the chosen quantity from a validation's results.
2. `monitor` ranks the validations that `comparability` lets compete, and `explanation` says why one won.
3. `keeper` saves the new best, then the last checkpoint, and only then removes the old best.
4. `run_folder` writes the rows, the history and the report, and `state` is the history's stored form.
"""
