"""The faster ways of running a network give its numbers: extra graphs, threads and recordings."""

import dataclasses
import gc
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from helpers.harness import wait_for

import acsrisk
from acsrisk.inference.runtime import selection
from acsrisk.inference.runtime.cuda_graphs import BUCKETS, Replayer
from acsrisk.inference.runtime.engine import Engine
from acsrisk.inference.runtime.onnx_runtime import OnnxGraph
from acsrisk.inference.runtime.threads import share_out
from acsrisk.schemas.manifest import ONNX_FILE, BundleError
from acsrisk.store.bundle import read_bundle


def bundle_of(demo):
    return read_bundle(acsrisk.DEMO_MODELS / demo.name / "1")


def invented(model, count):
    return model.predictor.encoder.imputer.synthesise(count, np.random.default_rng(1))


def test_the_main_graph_is_portable_and_the_faster_one_is_served(demo):
    bundle = bundle_of(demo)
    opsets = onnx.load_from_string(bundle.weights[ONNX_FILE]).opset_import
    assert [(opset.domain, opset.version) for opset in opsets] == [("", 18)]
    served = onnx.load_from_string(bundle.weights[demo.predictor.engine.file])
    onnx.checker.check_model(served)
    assert demo.device == "cuda" or "Attention" in {node.op_type for node in served.graph.node}


@pytest.mark.parametrize("count", [0, 1, 2, 199, 1501])
def test_threads_and_chunks_change_no_risk(demo, count):
    bundle, rows = bundle_of(demo), invented(demo, 1501)[:count]
    whole = Engine(bundle.manifest, ONNX_FILE, bundle.weights[ONNX_FILE], "cpu", 1, chunked=False)
    for file in bundle.weights.keys() - {"model.pt"}:
        engine = Engine(bundle.manifest, file, bundle.weights[file], "cpu", 3)
        np.testing.assert_allclose(engine.risks(rows), whole.risks(rows), atol=1e-6)


def test_an_answer_depends_on_neither_the_clock_nor_the_free_threads(demo, monkeypatch):
    engine, example = demo.predictor.engine, demo.card()["example"]
    rows = invented(demo, 301)
    answers = []
    for row_seconds, threads in [(1e-9, 1), (1.0, 2), (1.0, 7)]:
        monkeypatch.setattr(engine, "row_seconds", row_seconds)
        monkeypatch.setattr(engine, "threads_now", lambda threads=threads: threads)
        answers.append((engine.risks(rows).tolist(), demo.attributions(example)))
    assert answers[0] == answers[1] == answers[2]


def test_batches_are_padded_to_a_bucket_on_one_thread():
    threads, sizes = set(), []

    def record(example):
        threads.add(threading.get_ident())

        def replay(batch):
            assert batch.shape == example.shape
            threads.add(threading.get_ident())
            sizes.append(len(batch))
            return batch * 2

        return replay

    replayer, rows = Replayer(record, np.ones((3, 2))), np.arange(512.0).reshape(-1, 2)
    for count in (1, 2, 4, 5, 65, 256):
        np.testing.assert_array_equal(replayer(rows[:count]), rows[:count] * 2)
    assert sizes == [1, 4, 4, 16, 256, 256]
    assert len(threads) == 1 and threading.get_ident() not in threads


def test_recordings_are_freed_on_the_device_thread():
    freed = []

    class Recording:
        def __del__(self):
            freed.append(threading.current_thread().name)

    Replayer(lambda _: Recording(), np.ones((1, 1)))
    gc.collect()
    wait_for(lambda: len(freed) == len(BUCKETS))
    assert all(name.startswith("device") for name in freed)


def callers_get_serial_answers(engine, demo, reload):
    rows = invented(demo, 300)
    expected = demo.predictor.risks(rows)

    def call(number):
        if number == 40:
            reload()
        chosen = slice(number, number + (1, 2, 5, 17, 70, 300)[number % 6])
        np.testing.assert_allclose(engine.risks(rows[chosen]), expected[chosen], atol=1e-5)

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(call, range(96)))


def test_fixed_buffers_give_concurrent_callers_their_own_answers(demo):
    bundle = bundle_of(demo)
    engine = Engine(bundle.manifest, ONNX_FILE, bundle.weights[ONNX_FILE], "cpu", 1)
    engine.replay_small_batches(ONNX_FILE, bundle.weights[ONNX_FILE])
    callers_get_serial_answers(engine, demo, gc.collect)


@pytest.mark.parametrize("kept", ["model.onnx", "model.pt"])
def test_cuda_graphs_give_concurrent_callers_their_own_answers(gpu, demo, kept, tmp_path, caplog):
    for name in ("manifest.json", kept):
        shutil.copy(acsrisk.DEMO_MODELS / demo.name / "1" / name, tmp_path)
    engine = acsrisk.load(tmp_path, "cuda").predictor.engine
    callers_get_serial_answers(engine, demo, lambda: acsrisk.load(tmp_path, "cuda"))
    assert "without CUDA graphs" not in caplog.text


@pytest.fixture
def simulated_cuda(monkeypatch):
    """The CUDA path, with each graph on the CPU."""
    build = OnnxGraph.__init__
    monkeypatch.setattr("acsrisk.inference.runtime.onnx_runtime.cuda_fault", lambda: None)
    monkeypatch.setattr(
        OnnxGraph, "__init__", lambda graph, content, *_, **__: build(graph, content, "cpu", 1)
    )


@pytest.mark.parametrize("fault", [None, "refuses", "ignores its input", "lags by one"])
def test_a_faulty_recording_is_never_used(simulated_cuda, monkeypatch, caplog, toy_bundle, fault):
    def record(graph, example):
        if fault == "refuses":
            raise RuntimeError("A node is not on the GPU.")
        seen = [example]

        def replay(batch):
            seen.append(batch)
            return graph(seen[0 if fault == "ignores its input" else -2])

        return replay

    if fault:
        monkeypatch.setattr(OnnxGraph, "record", record)
    model, on_cpu = acsrisk.load(toy_bundle, "cuda"), acsrisk.load(toy_bundle, "cpu")
    assert ("without CUDA graphs" in caplog.text) == bool(fault)
    for count in (1, 3, 400):
        rows = invented(model, count)
        np.testing.assert_allclose(
            model.predictor.risks(rows), on_cpu.predictor.risks(rows), atol=1e-6
        )


def test_a_faulty_extra_graph_is_refused_on_a_cpu_and_left_out_on_a_gpu(simulated_cuda, toy_bundle):
    bundle = read_bundle(toy_bundle)
    broken = dataclasses.replace(bundle, weights=bundle.weights | {"shared-pass.onnx": b"no"})
    with pytest.raises(BundleError, match=r"shared-pass\.onnx"):
        selection.open_engine(broken.manifest, broken.weights, selection.Runtime("cpu"))
    engine = selection.open_engine(broken.manifest, broken.weights, selection.Runtime("cuda"))
    assert engine.file == ONNX_FILE


def test_helpers_work_only_while_they_are_allowed():
    done, allowed = [], [2]

    def work(piece):
        allowed[0] = 2 if piece < 20 else 1
        done.append((piece, threading.get_ident()))
        time.sleep(0.001)

    share_out(work, range(80), 2, lambda: allowed[0])
    assert sorted(piece for piece, _ in done) == list(range(80))
    assert len({thread for _, thread in done}) == 2
    assert {thread for piece, thread in done if piece > 60} == {threading.get_ident()}


def test_a_helpers_failure_is_the_callers():
    def work(_):
        time.sleep(0.001)
        assert threading.current_thread() is threading.main_thread(), "a helper"

    with pytest.raises(AssertionError, match="a helper"):
        share_out(work, range(1000), 2, lambda: 2)
