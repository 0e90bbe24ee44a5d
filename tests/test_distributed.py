"""Real processes on loopback with gloo, against one process."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from monai.data import DataLoader

from aortaseg_metrics.training.padding import padding_in_batch

from . import ranks

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


def loopback():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    return {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": LOOPBACK}


def launch(folder, job, processes=0):
    environment = loopback()
    port = environment["MASTER_PORT"]
    torchrun = [
        "-m",
        "torch.distributed.run",
        f"--nproc-per-node={processes}",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    command = [sys.executable, *(torchrun if processes else ()), "-m", "tests.ranks", job, folder]
    done = subprocess.run(
        command,
        cwd=Path(__file__).parents[1],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(max(1, processes))]


def assert_equal_to_one_process(found, count, folder):
    loader = DataLoader(ranks.cases(count))
    expected = {
        "fit": ranks.history(ranks.fit(folder / "one", loader)),
        "means": ranks.outcome(ranks.with_class(loader)),
    }
    assert expected["means"][0] == count
    for of_rank in found:
        assert len(of_rank[str(count)]) >= 12
        for name, values in of_rank[str(count)].items():
            assert values == pytest.approx(expected[name.split()[0]], abs=1e-9), name


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    return folder, launch(folder, "spread", 2)


@pytest.mark.parametrize("count", [5, 1])
def test_two_ranks(two, count, tmp_path):
    assert_equal_to_one_process(two[1], count, tmp_path)


def test_seven_cases_on_three_ranks(tmp_path):
    assert_equal_to_one_process(launch(tmp_path, "spread", 3), 7, tmp_path)


def test_ddp_spawn(tmp_path):
    one = ranks.fit(tmp_path / "one", DataLoader(ranks.cases(5)))
    assert launch(tmp_path, "spawn")[0]["best"] == f"epoch=0-step=2-val_score={one.best_model_score:.4f}.ckpt"


def test_only_repeats_are_dropped(two):
    for found in two[1]:
        assert [found["others"][key] for key in ("crops", "anonymous", "alike", "doubt")] == [4, 5, 4, True]


def test_each_rank_scores_its_own_cases_and_rank_0_writes(two):
    folder, (first, second) = two
    assert (first["others"]["scored"], second["others"]["scored"]) == (["s0", "s2", "s4"], ["s1", "s3", "s0"])
    assert (first["others"]["with masks"], second["others"]["with masks"]) == (["s0", "s2", "s4"], [])
    assert pd.read_csv(folder / "rank0/validate/cases.csv").case.tolist() == ["s0", "s1", "s2", "s3", "s4"]
    assert not (folder / "rank1").exists()


def test_an_error_on_one_rank_is_raised_on_all(two):
    for found in two[1]:
        assert found["others"]["error"].startswith("on rank 1, case s1: the prediction holds the value 0.5")


def test_metrics_saver_puts_values_beside_the_right_files(two):
    saved = pd.read_csv(two[0] / "val_hd95_raw.csv")
    assert saved.filename.tolist() == [f"s{number}.nii" for number in (0, 2, 4, 1, 3, 0)]
    assert saved.class0.tolist() == [50, 0, 0, 0, 0, 50]


def test_an_item_of_several_crops_is_padding_as_a_whole():
    def padding(rank, batch_index, cases):
        sampler = ranks.DistributedSampler(range(5), 2, rank)
        return padding_in_batch(DataLoader(range(5), batch_size=2, sampler=sampler), batch_index, cases)

    assert [padding(1, 0, 8), padding(1, 1, 4), padding(0, 1, 4)] == [0, 4, 0]
