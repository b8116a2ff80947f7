"""Writing LiteRT (TensorFlow Lite), with built-in operators only."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfdefect.inference.exports.float_tail import Node, float_tail
from tfdefect.inference.exports.source import Source
from tfdefect.inference.formats import LITERT, METADATA_KEY, Precision


def write_litert(source: Source, precision: Precision, calibration: list[np.ndarray], file: Path) -> None:
    converter = tf.lite.TFLiteConverter.from_concrete_functions([source.function.get_concrete_function()], source.model)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    if precision == "float16":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.target_spec.supported_types = [tf.float16]
    file.write_bytes(_quantised(converter, calibration) if precision == "int8" else converter.convert())
    # LiteRT's own convention for label files: a zip archive after the model, which interpreters ignore.
    with zipfile.ZipFile(file, "a") as attachments:
        attachments.writestr(f"{METADATA_KEY}.json", source.metadata.model_dump_json())


def _quantised(converter: Any, calibration: list[np.ndarray]) -> bytes:
    def inputs() -> Iterator[list[np.ndarray]]:
        return ([image[None]] for image in calibration)

    options = tf.lite.experimental.QuantizationDebugOptions(denylisted_nodes=float_tail(_nodes(converter.convert())))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = inputs
    # The debugger is the converter's only public way to keep chosen operations in floating point.
    debugger = tf.lite.experimental.QuantizationDebugger(
        converter=converter, debug_dataset=inputs, debug_options=options
    )
    return debugger.get_nondebug_quantized_model()


def _nodes(content: bytes) -> Iterator[Node]:
    """A model's operations, each named after its first output as the quantiser expects."""
    schema = LITERT.require("ai_edge_litert.schema_py_generated")
    model = schema.ModelT.InitFromPackedBuf(content)
    (graph,) = model.subgraphs
    for operation in graph.operators:
        is_convolution = model.operatorCodes[operation.opcodeIndex].builtinCode == schema.BuiltinOperator.CONV_2D
        yield Node(
            graph.tensors[operation.outputs[0]].name.decode(), operation.inputs, operation.outputs, is_convolution
        )
