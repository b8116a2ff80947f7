"""What can be shown about GPUs without one: advice on cards, kernels in the wheel, and graph optimisation."""

import pytest
import tensorflow as tf
from tensorflow.core.protobuf import device_properties_pb2, saved_model_pb2
from tensorflow.python.framework import kernels
from tensorflow.python.grappler import cluster, tf_optimizer

import tfdefect
from tests.support.untrained import small_config, write_untrained
from tfdefect import nvidia
from tfdefect.detectors import build_detector
from tfdefect.exporting.warmup import WARMUP_FILE, prediction_log
from tfdefect.inference.dense import DenseModel
from tfdefect.pipeline.views import Views
from tfdefect.training.distributed.devices import choose_devices
from tfdefect.training.resolve import resolve_config
from tfdefect.training.validation import Validator

needs_cuda_build = pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this TensorFlow has no GPU kernels")
FLIPS = small_config("demo").with_settings({"detect.flips": True})


@pytest.fixture
def card(monkeypatch):
    def plug_in(capability, cudnn):
        details = {"device_name": "Card", "compute_capability": capability}
        monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [details])
        monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: gpu)
        monkeypatch.setattr(nvidia.metadata, "version", {"nvidia-cudnn-cu12": cudnn}.get)

    return plug_in


@pytest.mark.parametrize(("capability", "cudnn"), [((7, 0), "9.29.0.40"), ((6, 1), "9.11.0.98")])
def test_a_card_that_cudnn_has_dropped_is_refused_with_the_version_that_works(card, capability, cudnn):
    card(capability, cudnn)
    for start in (lambda: choose_devices(FLIPS), lambda: tfdefect.load("starter")):
        with pytest.raises(tfdefect.UserError, match=r"pip install nvidia-cudnn-cu12==9\.10\.2\.21$"):
            start()


@pytest.mark.parametrize(
    ("capability", "cudnn", "warns"),
    [((7, 0), "9.10.2.21", False), ((7, 5), "9.29.0.40", False), ((9, 0), "9.29", False), ((12, 0), "9.29", True)],
)
def test_only_a_card_newer_than_the_wheel_gets_the_warning_about_ptx(card, caplog, capability, cudnn, warns):
    card(capability, cudnn)
    nvidia.check_gpus()
    assert ("30 minutes" in caplog.text) == warns


def has_gpu_kernel(operation):
    def allows(constraint):
        return operation.get_attr(constraint.name).as_datatype_enum in constraint.allowed_values.list.type

    registered = kernels.get_registered_kernels_for_op(operation.type).kernel
    return any(
        kernel.device_type in ("GPU", "DEFAULT") and all(map(allows, kernel.constraint)) for kernel in registered
    )


@needs_cuda_build
@pytest.mark.parametrize(
    "name",
    ["demo", *(pytest.param(name, marks=pytest.mark.slow) for name in ("cstd-lite", "cstd-plus", "cstd", "ssd"))],
)
def test_no_part_of_a_network_has_to_go_by_way_of_the_host(name):
    model = DenseModel(build_detector(FLIPS if name == "demo" else small_config(name), 2))
    functions = (model.dense, model.dense_one) if model.halved else (model.dense,)
    operations = [each for function in functions for each in function.get_concrete_function().graph.get_operations()]
    assert {each.type for each in operations if not has_gpu_kernel(each)} <= {"Placeholder"}


@pytest.fixture(scope="module")
def saved_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "saved_model"
    write_untrained(FLIPS, path)
    return path


@needs_cuda_build
def test_the_layout_optimiser_accepts_both_signatures(saved_model):
    def device(kind):
        properties = device_properties_pb2.DeviceProperties(type=kind, environment={"architecture": "8"})
        return device_properties_pb2.NamedDevice(name=f"/{kind}:0", properties=properties)

    (graph,) = saved_model_pb2.SavedModel.FromString((saved_model / "saved_model.pb").read_bytes()).meta_graphs
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.fail_on_optimizer_errors = True
    config.graph_options.rewrite_options.optimizers.extend(["function", "layout"])
    optimised = tf_optimizer.OptimizeGraph(
        config, graph, cluster=cluster.Cluster(devices=[device("CPU"), device("GPU")])
    )
    assert any(node.op == "Conv2D" for node in optimised.node)  # so it saw inside the functions


def test_a_warm_up_request_is_what_servings_own_package_writes():
    # From tensorflow-serving-api 2.21: PredictionLog(predict_log=PredictLog(request=...)).SerializeToString()
    start = b"2\xef\x01\n\xec\x01\n\t\x1a\x07encoded\x12\xde\x01\n\x06images\x12\xd3\x01"
    tensor = b"\x08\x07\x12\x04\x12\x02\x08\x01B\xc8\x01" + b"x" * 200
    assert prediction_log("encoded", tf.constant([b"x" * 200])) == start + tensor


def test_each_signature_has_a_warm_up_request(saved_model):
    first, second = (record.numpy() for record in tf.data.TFRecordDataset(str(saved_model / WARMUP_FILE)))
    assert first == prediction_log("serving_default", tf.zeros((1, 32, 32, 3), tf.uint8))
    assert b"encoded" in second and b"\x89PNG" in second


@pytest.mark.parametrize(("photos_per_pass", "images"), [(4, 4), (3, 2), (1, 2)])
def test_validation_takes_no_more_images_than_a_device_trains_on(tmp_path, card, photos_per_pass, images):
    card((8, 0), "9.29")
    dataset = tfdefect.load_dataset(tfdefect.write_demo_scenes(tmp_path, train=4, val=5, test=0, size=(96, 64)))
    config = resolve_config(FLIPS.with_settings({"machine.xla": False, "train.batch_size": 32}), dataset)
    detector, largest = build_detector(config, len(dataset.classes)), tf.Variable(0)

    def forward(inputs):
        largest.assign(tf.maximum(largest, tf.shape(inputs)[0]))
        zeros = tf.zeros([tf.shape(inputs)[0], len(detector.anchors), 4])
        return {"boxes": zeros, "classes": zeros, "confidence": zeros[..., :1]}

    detector.forward = forward
    Validator(detector, photos_per_pass, xla=False).validate(Views(dataset.splits["val"], config), epoch=0)
    assert largest.numpy() == images
