"""The same command as `tfdefect evaluate`; see `python evaluate.py --help`."""

from tfdefect.cli.main import run_command

if __name__ == "__main__":
    raise SystemExit(run_command("evaluate"))
