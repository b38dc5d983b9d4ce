"""The same tasks on a local Dask cluster of separate processes."""

from functools import partial

import numpy as np
import pytest
import support_metrics
from support_study import Lab

from auditkit.modelling import workers

distributed = pytest.importorskip("distributed")


def test_a_cluster_gives_the_same_predictions_and_outlives_a_worker(tmp_path, monkeypatch):
    lab, sent, on_cluster = Lab(tmp_path, targets=4, genes=120, gaps=0.02), [], workers._on_cluster
    lab.keys["splits"]["nested"]["folds"] = 6
    lab.keys["outcome"]["primary_metric"] = "medae"  # a metric that no worker has installed
    lab.keys["candidates"]["expression"] |= lab.keys.pop("model")
    lab.keys["candidates"]["default"] = {"blocks": ["expression"]}
    run = partial(lab.run, unlock=False, plugins=[support_metrics])
    local = run("local")

    def recording(address, function, data, tasks):
        sent.append(data.observed)
        return on_cluster(address, function, data, tasks)

    monkeypatch.setattr(workers, "_on_cluster", recording)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster:
        doomed = cluster.workers[0].process.process

        def kill_one(title, done, total):
            if title.startswith("Cross") and done == 1:
                import psutil

                psutil.Process(doomed.pid).kill()

        study = run(scheduler=cluster.scheduler_address, progress=kill_one)
        assert not doomed.is_alive()
    assert study.table("predictions").equals(local.table("predictions"))
    assert "default" in study.table("predictions")["model"]
    held = lab.discovery.rows(study.table("samples").filter(part="holdout")["sample"])
    locked = np.r_[lab.discovery.y[held].ravel(), lab.external.y.ravel()]
    assert len(sent) == 2 and not any(np.isin(locked, observed).any() for observed in sent)


def test_the_data_is_sent_again_when_its_last_copy_is_lost(monkeypatch):
    scatter, sent = distributed.Client.scatter, []
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(
        n_workers=2, processes=False, protocol="tcp", **options
    ) as cluster:
        doomed = cluster.workers[0]

        def losing_the_first(client, data, **keys):
            sent.append(data)
            if len(sent) > 1:
                return scatter(client, data, **keys)
            futures = scatter(client, data, workers=doomed.address, hash=False)
            cluster.sync(doomed.close)
            return futures

        monkeypatch.setattr(distributed.Client, "scatter", losing_the_first)
        monkeypatch.setattr(workers, "_limited_for_good", ["not in the tests' own process"])
        results = workers.Workers(scheduler=cluster.scheduler_address).map(pow, 2, range(5))
        assert list(results) == [1, 2, 4, 8, 16] and len(sent) == 2
