"""Ray replaces a worker that dies and gives it the same task, without end. These notes let a task see that coming."""

import json

from tfdefect.errors import UserError
from tfdefect.storage import filesystem
from tfdefect.storage.mirror import Mirror

MAX_FAILURES = 5  # at one step that cannot be left out


class Attempts:
    """The file `name` of a mirror, which lists the step at which each earlier attempt at a task was cut off."""

    def __init__(self, mirror: Mirror, name: str) -> None:
        mirror.fetch([name])
        self._location, path = f"{mirror.location}/{name}", mirror.path / name
        self.failures: list[str] = json.loads(path.read_bytes()) if path.exists() else []

    def begin(self, step: str) -> None:
        filesystem.write(self._location, json.dumps([*self.failures, step]).encode())

    def begin_or_refuse(self, step: str) -> None:
        """`step` completes the message."""
        if self.failures.count(step) >= MAX_FAILURES:
            raise UserError(
                f"{MAX_FAILURES} attempts failed while {step}. Ray's logs say why; a worker may have too little memory."
            )
        self.begin(step)
