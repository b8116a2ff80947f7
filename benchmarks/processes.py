"""Measuring under settings that a library reads only once."""

import multiprocessing
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch


def in_new_process[Result](
    environment: Mapping[str, str], function: Callable[..., Result], *arguments: object
) -> Result:
    """Call `function` on the CPU, with these variables added to the environment."""
    with (
        patch.dict(os.environ, {"CUDA_VISIBLE_DEVICES": "-1", **environment}),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        return pool.submit(function, *arguments).result()
