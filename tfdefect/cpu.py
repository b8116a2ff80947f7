"""What this processor offers, and what follows for oneDNN, TensorFlow's library of fast CPU kernels.

TensorFlow 2.22 hands oneDNN a convolution's float32 kernel in its stored layout if the batch is one image and the
kernel is no constant. Only oneDNN's AVX-512 code takes that layout. Elsewhere its reference loop runs, which is some
300 times slower. Batches of two or more, and constant kernels, are quicker with oneDNN than without.
"""

import os
import platform
from typing import Literal

import numpy as np

# Those that this process may use; in a container there can be far fewer than the machine has.
# PYTHON_CPU_COUNT lowers it, as it does for each worker on Ray.
CORES = os.process_cpu_count() or 1

ONEDNN_SWITCH = "TF_ENABLE_ONEDNN_OPTS"

InstructionSet = Literal["AVX-512", "AVX2", "older x86", "not x86"]


def instruction_set() -> InstructionSet:
    """The widest that oneDNN may use, which ONEDNN_MAX_CPU_ISA can lower."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return "not x86"
    simd = np.show_config("dicts")["SIMD Extensions"]
    features = {*simd.get("baseline", ()), *simd.get("found", ())}  # NumPy 2.4 renamed them
    limit = (os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA", "")).upper()
    if limit in ("SSE41", "AVX") or features.isdisjoint({"AVX2", "X86_V3"}):
        return "older x86"
    return "AVX2" if limit.startswith("AVX2") or features.isdisjoint({"AVX512_SKX", "X86_V4"}) else "AVX-512"


def choose_onednn(*, own_process: bool) -> None:
    """Set TensorFlow's switch, before it is imported, unless the user has.

    Our own code never convolves one image in the slow way, so a process that runs nothing else gains from oneDNN.
    Other code may, so where it shares the process oneDNN is left to AVX-512.
    """
    instructions = instruction_set()
    if own_process and instructions in ("AVX2", "AVX-512"):
        os.environ.setdefault(ONEDNN_SWITCH, "1")
    elif instructions in ("AVX2", "older x86"):
        os.environ.setdefault(ONEDNN_SWITCH, "0")


def onednn_is_off() -> bool:
    """Whether it is known to be. Without the switch, TensorFlow goes by the system and the processor."""
    return os.environ.get(ONEDNN_SWITCH, "").lower() in ("0", "false")


def batch_of_one_is_slow() -> bool:
    return instruction_set() == "AVX2" and not onednn_is_off()
