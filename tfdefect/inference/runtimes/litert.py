"""LiteRT (TensorFlow Lite). Files are written with built-in operators only."""

import zipfile
from collections.abc import Iterator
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
    Runtime,
    image_by_image,
)
from tfdefect.inference.runtimes.quantisation import Node, unquantised_nodes
from tfdefect.startup import muted

ABSENT = -1  # the tensor number of an optional input that is left out


def read_litert(file: Path) -> tuple[Runtime, str | None]:
    interpreter = LITERT.require("ai_edge_litert.interpreter").Interpreter(str(file), num_threads=CORES)
    with muted():
        interpreter.allocate_tensors()
    runner = interpreter.get_signature_runner()

    def run(image: np.ndarray) -> list[np.ndarray]:
        outputs = runner(images=image)
        return [outputs[name] for name in OUTPUT_NAMES if name in outputs]

    runtime = Runtime(LITERT.title, image_by_image(lambda: [run]))
    if not zipfile.is_zipfile(file):
        return runtime, None
    with zipfile.ZipFile(file) as attachments:
        return runtime, attachments.read(f"{METADATA_KEY}.json").decode()


def write_litert(source: Graph, precision: Precision, calibration: list[np.ndarray], file: Path) -> None:
    content = _quantised(source, calibration) if precision == "int8" else _converter(source, precision).convert()
    _write_with_metadata(content, source.metadata.model_dump_json(), file)


def copy_litert(file: Path, metadata: str, target: Path) -> None:
    with zipfile.ZipFile(file) as attachments:
        model_size = attachments.infolist()[0].header_offset
    _write_with_metadata(file.read_bytes()[:model_size], metadata, target)


def _write_with_metadata(model: bytes, metadata: str, file: Path) -> None:
    file.write_bytes(model)
    # LiteRT's own convention for label files: a zip archive after the model, which interpreters ignore.
    with zipfile.ZipFile(file, "a") as attachments:
        attachments.writestr(f"{METADATA_KEY}.json", metadata)


def _converter(source: Graph, precision: Precision) -> Any:
    import tensorflow as tf

    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [source.function.get_concrete_function()], source.module
    )
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    if precision != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if precision == "float16":
        converter.target_spec.supported_types = [tf.float16]
    return converter


def _quantised(source: Graph, calibration: list[np.ndarray]) -> bytes:
    import tensorflow as tf

    converter = _converter(source, "int8")
    converter.representative_dataset = lambda: ([image[None]] for image in calibration)
    nodes = list(_nodes(_converter(source, "float32").convert()))
    floating = unquantised_nodes(nodes, "CONV_2D") + _attention_gates(nodes)
    # The debugger is the converter's only public way to keep chosen operations in floating point.
    debugger = tf.lite.experimental.QuantizationDebugger(
        converter=converter,
        debug_dataset=converter.representative_dataset,
        debug_options=tf.lite.experimental.QuantizationDebugOptions(denylisted_nodes=floating),
    )
    return debugger.get_nondebug_quantized_model()


def _attention_gates(nodes: list[Node]) -> list[str]:
    """The operations of the attention gates that LiteRT gets wrong in INT8.

    The quantiser gives a map the range of its maximum, which cuts off its negative values; and XNNPACK has corrupted
    the heap while loading a channel gate's small dense layers, which have no bias.
    """
    maps = {node.inputs[0] for node in nodes if node.kind == "REDUCE_MAX"}
    return [
        node.name
        for node in nodes
        if maps.intersection([*node.inputs, *node.outputs])
        or (node.kind == "FULLY_CONNECTED" and ABSENT in node.inputs)
    ]


def _nodes(content: bytes) -> Iterator[Node]:
    """A model's operations, each named after its first output as the quantiser expects."""
    schema = LITERT.require("ai_edge_litert.schema_py_generated")
    kinds = {code: kind for kind, code in vars(schema.BuiltinOperator).items() if kind.isupper()}
    model = schema.ModelT.InitFromPackedBuf(content)
    (graph,) = model.subgraphs
    for operation in graph.operators:
        name = graph.tensors[operation.outputs[0]].name.decode()
        kind = kinds[model.operatorCodes[operation.opcodeIndex].builtinCode]
        yield Node(name, operation.inputs, operation.outputs, kind)


LITERT = Format("litert", "LiteRT", ".tflite", ("ai_edge_litert",), 2, read_litert, write_litert, copy_litert)
