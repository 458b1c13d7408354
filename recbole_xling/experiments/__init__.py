"""Commands that consist of many runs: `benchmark` and `tune`."""
