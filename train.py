"""The same command as `tfdefect train`; see `python train.py --help`."""

from tfdefect.cli.main import run_command

if __name__ == "__main__":
    raise SystemExit(run_command("train"))
