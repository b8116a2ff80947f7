"""Writing OpenVINO's format: the graph as `.xml`, and its weights as `.bin` beside it."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from tfdefect.exporting.float_ends import Node, float_ends
from tfdefect.exporting.source import Source
from tfdefect.inference.formats import METADATA_KEY, OPENVINO, Precision
from tfdefect.inference.runtimes import openvino_core


def write_openvino(source: Source, precision: Precision, calibration: list[np.ndarray], file: Path) -> None:
    openvino = OPENVINO.require("openvino")
    model = openvino.convert_model(source.function.get_concrete_function())
    for port, name in zip([*model.inputs, *model.outputs], ("images", "boxes", "scores"), strict=True):
        port.get_tensor().set_names({name})
    if precision == "int8":
        model = _quantise(model, calibration)
    model.set_rt_info(source.metadata.model_dump_json(), METADATA_KEY)
    openvino.save_model(model, file, compress_to_fp16=precision == "float16")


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
        ignored_scope=nncf.IgnoredScope(names=float_ends(nodes, "Convolution") + resizers, validate=False),
    )
