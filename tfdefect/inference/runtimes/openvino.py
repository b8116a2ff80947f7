"""OpenVINO. The graph is stored as `.xml`, and its weights as `.bin` beside it."""

import logging
import os
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from tfdefect.cpu import CORES
from tfdefect.inference.runtimes.base import (
    METADATA_KEY,
    OUTPUT_NAMES,
    Format,
    Graph,
    Precision,
    RunNetwork,
    Runtime,
    image_by_image,
)
from tfdefect.inference.runtimes.quantisation import Node, unquantised_nodes
from tfdefect.parsing import read_xml
from tfdefect.threads import WORKERS


@cache
def openvino_core() -> Any:
    """The one Core, kept to the end. Unloading its CPU plug-in frees the signal stack, and then Ctrl-C crashes."""
    core = OPENVINO.require("openvino").Core()
    core.get_versions("CPU")  # loads the plug-in
    return core


def read_openvino(file: Path) -> tuple[Runtime, str | None]:
    core = openvino_core()
    model = core.read_model(file)

    def network(**settings: object) -> RunNetwork:
        # Left to itself, it computes in 16 bits where the CPU can, which moves boxes by pixels.
        compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32", "NUM_STREAMS": 1, **settings})
        return partial(_infer, compiled.create_infer_request())

    def streams() -> list[RunNetwork]:
        # A model each. Compiled for several streams at once, an INT8 model now and then gives wrong scores throughout.
        return [network(INFERENCE_NUM_THREADS=CORES // WORKERS, ENABLE_CPU_PINNING=False) for _ in range(WORKERS)]

    # Workers that share a machine would each take all its cores, and pin their threads to the same ones.
    share = {"INFERENCE_NUM_THREADS": CORES, "ENABLE_CPU_PINNING": False} if "PYTHON_CPU_COUNT" in os.environ else {}
    alone = [network(**share)]  # now, so that a damaged file is refused on opening
    in_stream = image_by_image(streams) if WORKERS > 1 else None
    text = model.get_rt_info(METADATA_KEY).astype(str) if model.has_rt_info(METADATA_KEY) else None
    return Runtime(OPENVINO.title, image_by_image(lambda: alone), run_in_stream=in_stream), text


def _infer(request: Any, image: np.ndarray) -> tuple[np.ndarray, ...]:
    return request.infer(image).to_tuple()


def write_openvino(source: Graph, precision: Precision, calibration: list[np.ndarray], file: Path) -> None:
    openvino = OPENVINO.require("openvino")
    function = source.function.get_concrete_function()
    model, names = openvino.convert_model(function), sorted(function.structured_outputs)
    for port, name in zip([*model.inputs, *model.outputs], ("images", *names), strict=True):
        port.get_tensor().set_names({name})
    results = dict(zip(names, model.get_results(), strict=True))
    model = openvino.Model([results[name] for name in OUTPUT_NAMES if name in results], model.get_parameters())
    if precision == "int8":
        model = _quantise(model, calibration)
    model.set_rt_info(source.metadata.model_dump_json(), METADATA_KEY)
    openvino.save_model(model, file, compress_to_fp16=precision == "float16")


def copy_openvino(file: Path, metadata: str, target: Path) -> None:
    """As XML, since saving the model again would also rewrite its weights."""
    root = read_xml(file)
    assert root is not None
    root.find(f"rt_info/{METADATA_KEY}").set("value", metadata)
    root.getroottree().write(target, encoding="utf-8", xml_declaration=True)


def _quantise(model: Any, calibration: list[np.ndarray]) -> Any:
    openvino_core()  # before NNCF makes and drops Cores of its own
    nncf = OPENVINO.require("nncf")
    logging.getLogger("nncf").setLevel(logging.ERROR)
    nodes = (
        Node(
            node.get_friendly_name(),
            [port.get_node().get_friendly_name() for port in node.input_values()],
            [node.get_friendly_name()],
            node.get_type_name(),
        )
        for node in model.get_ordered_ops()
    )
    # The SSD's resizing multiplies from the left, and the CPU plug-in cannot load such a product once it is quantised.
    resizers = [
        node.get_friendly_name()
        for node in model.get_ordered_ops()
        if node.get_type_name() == "MatMul" and node.input_value(0).get_node().get_type_name() == "Constant"
    ]
    return nncf.quantize(
        model,
        nncf.Dataset([image[None] for image in calibration]),
        preset=nncf.QuantizationPreset.MIXED,
        subset_size=len(calibration),
        # Weights take 7 bits. Without VNNI, x86 sums products of bytes in 16 bits, which 8 would overflow.
        advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE),
        ignored_scope=nncf.IgnoredScope(names=unquantised_nodes(nodes, "Convolution") + resizers, validate=False),
    )


OPENVINO = Format(
    "openvino", "OpenVINO", ".xml", ("openvino",), 1, read_openvino, write_openvino, copy_openvino, ".bin"
)
