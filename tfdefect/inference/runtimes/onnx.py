"""ONNX Runtime. Files are written with the standard operators of opset 17."""

import os
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from tfdefect.cpu import CORES
from tfdefect.inference.runtimes.base import (
    METADATA_KEY,
    OUTPUT_NAMES,
    Format,
    Graph,
    Precision,
    Runtime,
    image_by_image,
)
from tfdefect.inference.runtimes.quantisation import Node, unquantised_nodes

OPSET = 17


def read_onnx(file: Path) -> tuple[Runtime, str | None]:
    onnxruntime = ONNX.require("onnxruntime")
    onnxruntime.disable_telemetry_events()  # on Windows the environment variable is not enough
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle threads would starve photo decoding
    options.add_session_config_entry("session.x64quantprecision", "1")  # 0.2.0's INT8 would overflow without VNNI
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    text = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
    names = [name for name in OUTPUT_NAMES if any(output.name == name for output in session.get_outputs())]
    run = image_by_image(lambda: [lambda image: session.run(names, {"images": image})])
    return Runtime(ONNX.title, run), text


def write_onnx(source: Graph, precision: Precision, calibration: list[np.ndarray], file: Path) -> None:
    onnx, tf2onnx = ONNX.require("onnx"), ONNX.require("tf2onnx")
    os.environ["TF2ONNX_CATCH_ERRORS"] = "false"  # or it copies all the weights before each of its many passes
    model, _ = tf2onnx.convert.from_function(source.function, source.function.input_signature, opset=OPSET)
    model.graph.output.sort(key=lambda output: OUTPUT_NAMES.index(output.name))
    onnx.helper.set_model_props(model, {METADATA_KEY: source.metadata.model_dump_json()})
    if precision == "float16":
        _halve_weights(model.graph)
    onnx.save(model, file, format="protobuf")
    if precision == "int8":
        _quantise(model.graph, calibration, file)


def copy_onnx(file: Path, metadata: str, target: Path) -> None:
    onnx = ONNX.require("onnx")
    model = onnx.load(file, format="protobuf")
    onnx.helper.set_model_props(
        model, {entry.key: entry.value for entry in model.metadata_props} | {METADATA_KEY: metadata}
    )
    onnx.save(model, target, format="protobuf")


def _halve_weights(graph: Any) -> None:
    """Store kernels as float16, each behind a cast. Arithmetic stays float32, as VGG's activations need."""
    onnx = ONNX.require("onnx")
    kernels = {node.input[1] for node in graph.node if node.op_type in ("Conv", "MatMul", "Gemm")}
    for tensor in graph.initializer:
        if (name := tensor.name) in kernels:
            halved = onnx.numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(onnx.numpy_helper.from_array(halved, f"{name}_float16"))
            graph.node.insert(0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))


def _quantise(graph: Any, calibration: list[np.ndarray], file: Path) -> None:
    quantization = ONNX.require("onnxruntime.quantization")
    nodes = (Node(node.name, node.input, node.output, node.op_type) for node in graph.node)
    feeds = ({"images": image[None]} for image in calibration)
    quantization.quantize_static(
        file,
        file,
        SimpleNamespace(get_next=partial(next, feeds, None)),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        nodes_to_exclude=unquantised_nodes(nodes, "Conv"),
    )
    _make_weights_unsigned(file)


def _make_weights_unsigned(file: Path) -> None:
    """Add 128 to each weight and its zero point, which changes no value.

    Without VNNI, x86 sums products of unsigned and signed bytes in 16 bits, which overflow and ruin the scores.
    """
    onnx = ONNX.require("onnx")
    model = onnx.load(file, format="protobuf")
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.INT8:
            shifted = onnx.numpy_helper.to_array(tensor).astype(np.int16) + 128
            tensor.CopyFrom(onnx.numpy_helper.from_array(shifted.astype(np.uint8), tensor.name))
    onnx.save(model, file, format="protobuf")


ONNX = Format("onnx", "ONNX Runtime", ".onnx", ("onnxruntime", "onnx", "tf2onnx"), 3, read_onnx, write_onnx, copy_onnx)
