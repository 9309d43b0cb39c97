"""Seeded random combinations of faults: `make soak`."""

import random
import time

import pytest
from slurm_cluster import submit_study
from support import wait_until

pytestmark = pytest.mark.soak
NODES = ["n1", "n2", "n3", "n4"]
OUTAGE = "[[ -e {flag} ]] && {{ echo 'error: Unable to contact slurm controller' >&2; exit 1; }}"


@pytest.mark.parametrize("seed", range(20))
def test_run_finishes_under_random_faults(cluster, reference, tmp_path, seed):
    generator = random.Random(seed)
    job_limit = generator.choice([None, 3, 4, 6])
    cluster.start(generator.choice(["", "MaxArraySize=2"]), LOCAL_SLURM_ACCOUNTING="1" if job_limit else "")
    if job_limit:
        cluster.call("sacctmgr", "--immediate", "modify", "qos", "normal", "set", f"MaxSubmitJobsPerUser={job_limit}")
    faulty_nodes = generator.sample(NODES, generator.choice([0, 1, 1, 2]))
    harness = cluster.create_harness(
        jobs=generator.choice([1, 2, 3]),
        setup=[f"[ $(hostname) != {node} ] || exit 1" for node in faulty_nodes],
        extra={"no-requeue": generator.random() < 0.3},
    )
    outage_flag = tmp_path / "outage"
    for program in ("sbatch", "squeue", "scancel", "scontrol"):
        cluster.mock_command(program, OUTAGE.format(flag=outage_flag))
    kinds = ["search", "eliminate", "refit"]
    faults = [generator.choice(["node", "node", "commands", "controller"]) for _ in kinds]
    print(f"limit {job_limit}, faulty nodes {faulty_nodes}, faults {faults}")

    harness.block_tasks(kinds[0], generator.randrange(10))
    submit_study(harness)
    for fault, next_kind in zip(faults, [*kinds[1:], None], strict=True):
        host = harness.wait_for_blocked_task()["host"]
        time.sleep(generator.uniform(0, 3))
        if fault == "node":
            cluster.control("kill-node", host)
        elif fault == "controller":
            cluster.control("kill-controller")
        else:
            outage_flag.touch()
        harness.block_tasks(next_kind, 0) if next_kind else harness.inject_fault()
        time.sleep(generator.uniform(2, 20))
        outage_flag.unlink(missing_ok=True)
        cluster.start()  # the controller and the node, if they are down
    wait_until(lambda: not cluster.list_queue(), 800, interval=1)
    cluster.assert_completes(harness, reference)
