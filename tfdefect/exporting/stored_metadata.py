"""Replacing the metadata in a model that exists, without touching its weights."""

from pathlib import Path

from tfdefect.files import replacing, write_text
from tfdefect.inference.loading import is_keras_model, is_saved_model, saved_model_of
from tfdefect.inference.runtimes import CONVERTED
from tfdefect.metadata import MIN_DEFECT_SCORE_NODE, SAVED_MODEL_METADATA, Metadata
from tfdefect.verdicts import Criteria


def store_metadata(model: Path, metadata: Metadata) -> None:
    """`model` has been opened before, so it is sound, and TensorFlow has started if it needs that."""
    if is_keras_model(model):
        from tfdefect.models.keras_utils import load_keras_file

        detector = load_keras_file(model, compile=True)  # or the optimizer's state would be lost
        detector.metadata = metadata
        with replacing(model) as partial:
            detector.save(partial)
    elif is_saved_model(model):
        _store_in_saved_model(saved_model_of(model), metadata)
    else:
        format = next(format for format in CONVERTED.values() if format.file_at(model).is_file())
        with replacing(file := format.file_at(model)) as partial:
            format.copy_with_metadata(file, metadata.model_dump_json(), partial)


def _store_in_saved_model(folder: Path, metadata: Metadata) -> None:
    """The graph holds one number that follows from the thresholds: the score above which it reports `crowded`."""
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    saved = SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    for function in saved.meta_graphs[0].graph_def.library.function:
        for node in function.node_def:
            if node.op == "Const" and node.name.rpartition("/")[2] == MIN_DEFECT_SCORE_NODE:
                node.attr["value"].tensor.float_val[:] = [Criteria.for_model(metadata).min_defect_score]
    with replacing(folder / "saved_model.pb") as partial:
        partial.write_bytes(saved.SerializeToString())
    (folder / "fingerprint.pb").unlink(missing_ok=True)  # optional, and of the old graph
    write_text(folder / SAVED_MODEL_METADATA, metadata.model_dump_json(indent=2))
