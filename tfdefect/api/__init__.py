"""The Python calls behind the commands. `tfdefect` itself offers them by name."""
