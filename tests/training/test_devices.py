"""Several devices learn what one does. Devices are fixed at start-up, so each run is a process."""

import socket
from concurrent.futures import ThreadPoolExecutor

import keras
import pytest
from safetensors.numpy import load_file

from kasr.models import variables
from tests.models import tiny
from tests.training.distributed_run import fit

WORKER = ("-m", "tests.training.distributed_run")


def only(backend):
    return pytest.mark.skipif(keras.backend.backend() != backend, reason=f"It is about {backend}")


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    model, start = fit(tmp_path_factory.mktemp("alone")), variables.export(tiny.tiny(random=False))
    end = variables.export(model)
    assert abs(end["ctc/logits/kernel"] - start["ctc/logits/kernel"]).max() > 1e-2
    return end


def assert_learned(folder, expected):
    tiny.assert_same_weights(load_file(folder / "model.safetensors"), expected, 2e-5)


@only("jax")
def test_data_parallel_on_two_devices(alone, tmp_path):
    tiny.python(*WORKER, "devices", tmp_path, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2")
    assert_learned(tmp_path / "0", alone)


@only("jax")
def test_data_parallel_in_two_processes(alone, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def work(rank):
        arguments = ("processes", tmp_path, address, rank)
        tiny.python(*WORKER, *arguments, JAX_PLATFORMS="cpu", no_proxy="127.0.0.1")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, range(2)))
    for rank in "01":
        assert_learned(tmp_path / rank, alone)


@only("tensorflow")
def test_mirrored_strategy_on_two_devices(alone, tmp_path):
    tiny.python(*WORKER, "mirrored", tmp_path)
    assert_learned(tmp_path / "0", alone)
