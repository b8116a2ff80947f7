"""Running a peer's script in its own environment, which `environments.sh` builds."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).resolve().with_name("peers")
ENVIRONMENTS = {
    "torch_step.py": "TFDEFECT_TORCH_PYTHON",
    "yolo_training.py": "TFDEFECT_PEERS_PYTHON",
    "yolo_latency.py": "TFDEFECT_PEERS_PYTHON",
    "yolo_views.py": "TFDEFECT_PEERS_PYTHON",
    "sahi_tiles.py": "TFDEFECT_PEERS_PYTHON",
    "kerascv_training.py": "TFDEFECT_TF215_PYTHON",
}


def interpreter(script: str) -> str:
    if ENVIRONMENTS[script] not in os.environ:
        sys.exit(f"{ENVIRONMENTS[script]} is unset. Run: source benchmarks/environments.sh")
    return os.environ[ENVIRONMENTS[script]]


def run_peer(script: str, *arguments: object) -> Any:
    """The JSON that the script prints on its last line."""
    command = [interpreter(script), str(FOLDER / script), *map(str, arguments)]
    print("Running", script, *arguments, file=sys.stderr)
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"{script} failed:\n{result.stdout[-2000:]}\n{result.stderr[-4000:]}")
    return json.loads(result.stdout.splitlines()[-1])
