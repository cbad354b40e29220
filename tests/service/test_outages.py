"""A running service whose store is emptied, loses its history, is overwritten or hangs."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers.harness import Server, wait_for, write_files
from helpers.stores import SOURCE, ModelFolder, files

import acsrisk

PATH = "/api/v1/models/m"
BODY = {"features": acsrisk.load(SOURCE).card()["example"]}
PATIENCE = 1.5


@pytest.fixture
def model(tmp_path):
    return ModelFolder(tmp_path / "store" / "m")


def serving(model, workers):
    options = "--workers", workers, "--poll-seconds", 0.05, "--store-seconds", PATIENCE
    return Server(model.folder.parents[1], "--models", model.folder.parent, *options)


def answers(server, query="", count=20):
    """What new connections get: a version with its risk, or a status."""
    replies = [server.call(f"{PATH}/predictions{query}", BODY) for _ in range(count)]
    return {
        (reply.json["model"]["version"], reply.json["outcomes"][0]["risk"])
        if reply.status == 200
        else reply.status
        for reply in replies
    }


def replace_worker(server, worker):
    ready = server.log.count("Worker ready")
    worker.kill()
    wait_for(lambda: server.log.count("Worker ready") > ready, 30)


def reports(server, kind, words):
    wait_for(lambda: server.metric("acsrisk_store_fault", kind=kind) == 1)
    return wait_for(lambda: any(words in entry.get("reason", "") for entry in server.entries))


def test_an_emptied_store_costs_no_request_while_any_worker_has_the_models(model, tmp_path):
    model.publish()
    with serving(model, 2) as server:
        before, (first, second) = answers(server), server.workers
        model.folder.rename(tmp_path / "away")
        assert reports(server, "unreadable", "holds no")
        replace_worker(server, first)
        wait_for(lambda: server.metric("acsrisk_workers_standing_by") == 1)
        assert answers(server) == before
        assert answers(server, "?version=7", 1) == {503}
        replace_worker(server, second)
        assert answers(server) == {503} and server.call("/health/ready").status == 503
        (tmp_path / "away").rename(model.folder)
        wait_for(lambda: answers(server) == before)
        wait_for(lambda: server.metric("acsrisk_store_fault") == 0)
        assert server.metric("acsrisk_workers_standing_by") == 0


def test_a_lost_history_undoes_no_rollback_even_for_a_new_worker(model):
    model.publish(), model.publish(), model.promote(1)
    with serving(model, 1) as server:
        before = answers(server)
        for name in ("history.jsonl", "promoted.json"):
            (model.folder / name).unlink()
        assert reports(server, "history", "history is gone")
        replace_worker(server, *server.workers)
        assert answers(server) == before and min(before)[0] == 1
        model.promote(2)
        wait_for(lambda: min(answers(server, count=1))[0] == 2)
        wait_for(lambda: server.metric("acsrisk_store_fault") == 0)


def test_one_server_never_gives_two_risks_for_an_overwritten_version(model):
    model.copy_in(), model.copy_in()
    with serving(model, 2) as server:
        pinned, default, workers = answers(server, "?version=1"), answers(server), server.workers
        for version in (1, 2):
            write_files(model.folder / str(version), files(500))
        replace_worker(server, workers[0])
        assert answers(server, "?version=1") <= pinned | {409}
        assert answers(server, "?version=2") == answers(server) == default
        replace_worker(server, workers[1])
        assert answers(server, "?version=1") == answers(server, "?version=2") == {409}


def test_a_deleted_number_can_be_used_again(model):
    model.copy_in(), model.copy_in()
    with serving(model, 2) as server:
        before = answers(server)
        model.delete(2)
        wait_for(lambda: answers(server, "?version=2") == {404})
        write_files(model.folder / "2", files(500))
        wait_for(lambda: [version for version, _ in answers(server)] == [2])
        assert len(answers(server) - before) == 1


def test_a_hung_read_stops_only_requests_for_that_version_and_not_for_long(model):
    for _ in range(3):
        model.copy_in()
    with serving(model, 1) as server, ThreadPoolExecutor(8) as pool:
        weights = model.folder / "1" / "model.onnx"
        weights.unlink()
        os.mkfifo(weights)  # Opening it waits for a writer, who never comes.
        hung = [pool.submit(answers, server, "?version=1", 1) for _ in range(8)]
        time.sleep(0.1)
        for path in ("/predictions", "/predictions?version=2", "/attributions"):
            assert server.call(PATH + path, BODY).status == 200
        assert not any(request.done() for request in hung)
        assert [request.result(4 * PATIENCE) for request in hung] == [{503}] * 8
        assert reports(server, "unreadable", "has taken over")
        model.copy_in()
        wait_for(lambda: min(answers(server, count=1))[0] == 4)
        weights.unlink()
        write_files(weights.parent, files(1))
        wait_for(lambda: 503 not in answers(server, "?version=1", 1))
