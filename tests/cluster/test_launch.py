"""From hosts without raysearch to finished runs, by the commands of docs/clusters.md."""

import re
import shutil
import subprocess
from importlib.resources import files

import pandas as pd
import pytest
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from raysearch.data.storage_path import StoragePath
from raysearch.storage.directory import TRIALS, RunDirectory
from tests.cluster.conftest import S3_ENVIRONMENT
from tests.cluster.hosts import HOME, PROJECT, SHARED, SYSTEM_PATH, link_site_packages, wait_until
from tests.cluster.runs import WORKLOAD, get_comparable_results, run_cli, wait_for_nodes

pytestmark = pytest.mark.cluster
CLUSTER = "clusters/on-premise.yaml"
SUBMIT = f"ray submit {CLUSTER} experiments/submit.py --"


@pytest.fixture(scope="module")
def nodes(create_host, s3_host):
    larger_resources = '{"CPU": 2, "GPU": 1, "object_store_memory": 100000000}'  # a logical GPU
    hosts_by_name = {
        "head": create_host("head"),
        "w1": create_host("w1", RAY_OVERRIDE_RESOURCES=larger_resources),
    }
    hosts_by_name["w2"] = create_host("w2")
    for node in hosts_by_name.values():
        link_site_packages(node, "raysearch-work/venv")
        bare = node.run("raysearch-work/venv/bin/python -c 'import raysearch'", succeeds=False)
        assert "No module named 'raysearch'" in bare.output
    return hosts_by_name


@pytest.fixture(scope="module")
def operator(create_host, nodes, wheel):
    """The machine that has run `ray up`, with only the marked lines of the file edited."""
    host = create_host("operator", PATH=f"{HOME}/venv/bin:{SYSTEM_PATH}")
    link_site_packages(host, "venv")
    key = host.home / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    for node in nodes.values():
        node.start_sshd(key)
    for directory in ("clusters", "experiments"):
        shutil.copytree(PROJECT / directory, host.home / directory)
    shutil.copytree(WORKLOAD, host.home / "experiments", dirs_exist_ok=True)
    shutil.copytree(wheel.parent, host.home / "dist")
    cluster = yaml.safe_load((host.home / CLUSTER).read_text())
    head, *workers = (node.address for node in nodes.values())
    cluster["provider"] |= {"head_ip": head, "worker_ips": workers}
    cluster["auth"] = {"ssh_user": "root", "ssh_private_key": "~/key"}
    cluster["min_workers"] = 1  # so that the run must request the other
    (host.home / CLUSTER).write_text(yaml.safe_dump(cluster))
    host.run(f"ray up -y {CLUSTER}")
    return host


def test_submit_requests_node_and_uses_it(operator, block_file, reference_history):
    job = operator.start(f"{SUBMIT} run experiments/slow.yaml --out s3://runs/submitted")
    wait_for_nodes(job, "s3://runs/submitted", {"head", "w1", "w2"})
    block_file.unlink()
    assert "tensorboard --logdir s3://runs/submitted/tensorboard" in job.wait().output
    assert get_comparable_results("s3://runs/submitted") == reference_history


def test_submit_passes_new_table_and_names_with_spaces(operator, tmp_path):
    frame = pd.read_parquet(files("raysearch.data") / "examples/nuclear.parquet")
    table = operator.home / "experiments/my plants.csv"
    frame.rename(columns={"cost": "total cost", "date": "date (year)"}).to_csv(table, index=False)
    options = "--model lssvm --model xgboost --evaluations 8 --outer-folds 2 --deterministic"
    operator.run(f"""ray rsync-up {CLUSTER}
        {SUBMIT} fit "experiments/my plants.csv" --target "total cost" --drop "'date (year)'" \
            {options} --out s3://runs/spaces""")
    quoted_options = ["--target", "total cost", "--drop", "date (year)", *options.split()]
    run_cli("fit", table, *quoted_options, "--engine", "local", "--out", tmp_path / "run")
    assert RunDirectory("s3://runs/spaces").read_summary()["engine"] == "ray"
    assert get_comparable_results("s3://runs/spaces") == get_comparable_results(tmp_path / "run")


def test_job_ships_user_code_and_limits_threads(operator, shared_directory):
    shutil.copytree(operator.home / "experiments", operator.home / "job")
    (operator.home / "job/slow.py").rename(operator.home / "job/unseen.py")
    experiment = operator.home / "job/threads.yaml"
    experiment.write_text(experiment.read_text().replace("slow:", "unseen:"))
    operator.start(f"ray dashboard {CLUSTER}")
    wait_until(lambda: ":8265" in operator.run("ss -ltn").output, "the tunnel")
    job = operator.run(f"""ray job submit --address http://127.0.0.1:8265 --working-dir job -- \
        python submit.py run threads.yaml --in-flight 1 --out {SHARED}/job""")
    assert set(RunDirectory(shared_directory / "job").read_frame(TRIALS)["score"]) == {1}
    assert "can use 1. To use more, raise --in-flight" in job.output


def test_trial_gets_requested_cpus_and_gpus(operator):
    experiment = (WORKLOAD / "threads.yaml").read_text() + "cpus: 2\ngpus: 1\n"
    (operator.home / "experiments/large.yaml").write_text(experiment)
    operator.run(f"ray rsync-up {CLUSTER}; {SUBMIT} run experiments/large.yaml --out s3://runs/big")
    trials = RunDirectory("s3://runs/big").read_frame(TRIALS)
    assert set(zip(trials["node"], trials["score"], strict=True)) == {("w1", 2)}


def test_dashboard_requires_token_and_tunnel(operator, nodes):
    fetch = "python -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])' http://{}:8265/api/jobs/"
    assert "Error 401" in nodes["head"].run(fetch.format("127.0.0.1"), succeeds=False).output
    assert "refused" in operator.run(fetch.format("head"), succeeds=False).output


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("/tmp/unshared", r"Node w[12] cannot work on /tmp/unshared\. It finds no lease file"),
        ("s3://absent/run", "Cannot write s3://absent/run.*there is no bucket s3://absent"),
    ],
)
def test_run_reports_unreachable_storage(operator, nodes, block_file, out, message):
    command = f"cd raysearch-work/experiments; python -m raysearch run slow.yaml --out {out}"
    output = nodes["head"].run(f"{command} --address head:6379", succeeds=False).output
    assert re.search(message, output)
    assert "Traceback" not in output


def test_run_reports_node_with_different_code(operator, nodes, block_file):
    with (operator.home / "experiments/slow.py").open("a") as module:
        module.write("# changed\n")
    command = f"ray rsync-up {CLUSTER}; {SUBMIT} run experiments/slow.yaml --out s3://runs/stale"
    output = operator.run(command, succeeds=False).output
    assert re.search(r"Node w[12] .* copy of 'slow:SlowRidge' differs", output)


def test_address_works_from_outside_the_cluster(operator, wheel):
    operator.run(f"python -m pip install -q --no-deps dist/{wheel.name}")
    fit = "python -m raysearch fit example:nuclear --target cost --model lssvm --evaluations 8"
    operator.run(f"{fit} --address head:6379 --out s3://runs/outside")
    assert set(RunDirectory("s3://runs/outside").read_frame(TRIALS)["node"]) & {"head", "w1", "w2"}
    assert "raylet" not in operator.run("cat /proc/[0-9]*/comm || true").output
    output = operator.run(f"RAY_AUTH_TOKEN=wrong {fit} --address head:6379", succeeds=False).output
    assert re.search("Cannot join the Ray cluster at head:6379: .*token", output)
    assert "Cannot reach" in operator.run(f"{fit} --address head:1", succeeds=False).output


def test_run_reports_node_without_raysearch(operator, nodes):
    (package,) = nodes["w1"].home.glob("raysearch-work/venv/lib/*/site-packages/raysearch")
    hidden = package.rename(package.with_name("hidden"))
    try:
        command = f"{SUBMIT} fit example:nuclear --target cost --out s3://runs/bare"
        output = operator.run(command, succeeds=False).output
    finally:
        hidden.rename(package)
    assert f"Node {nodes['w1'].address} cannot start a worker" in output


def test_tune_model_script_runs_on_workers_with_table_in_bucket(operator, nodes, tmp_path):
    # Reserves the head's CPU permanently. Trials then run where Tune's storage_path is absent.
    bundle = '{"CPU": 1, "node:__internal_head__": 0.01}'
    reservation = f'ray.util.placement_group([{bundle}], lifetime="detached").wait(60)'
    nodes["head"].run(f"python -c 'import ray; ray.init(); assert {reservation}'")
    data, log_directory = "s3://runs/nuclear.parquet", "s3://runs/tuner-curves"
    table_bytes = (files("raysearch.data") / "examples/nuclear.parquet").read_bytes()
    StoragePath.from_uri(data).write_bytes(table_bytes)
    arguments = f"{data} cost {log_directory} --trials 6 --workers 2"
    output = operator.run(f"ray submit {CLUSTER} experiments/tune_model.py -- {arguments}").output
    assert re.search(r"Trials: 6, of which 0 failed, on w[12]", output), output
    (run_directory,) = StoragePath.from_uri(log_directory).list_directory()
    entries = run_directory.list_directory()
    assert sum(entry.name.startswith("trial-") for entry in entries) == 6  # the HParams rows
    for file in (entry for entry in entries if ".tfevents." in entry.name):
        (tmp_path / file.name).write_bytes(file.read_bytes())
    last_point = EventAccumulator(str(tmp_path)).Reload().Scalars("rmse/best")[-1]
    best_score = float(re.search(r"Best cross-validated RMSE: ([\d.]+)", output)[1])
    assert (last_point.step, last_point.value) == (5, pytest.approx(best_score, rel=1e-5))


def test_run_and_logs_contain_no_secret(operator, nodes):
    def read_files(location):
        if not location.is_directory():
            return [location.read_bytes()]
        return [content for child in location.list_directory() for content in read_files(child)]

    written = read_files(StoragePath.from_uri("s3://runs/submitted"))
    for node in nodes.values():
        written += [file.read_bytes() for file in (node.tmp / "ray").rglob("*") if file.is_file()]
    written += [job.output.encode() for job in operator.jobs]
    assert len(written) > 50
    secret = S3_ENVIRONMENT["AWS_SECRET_ACCESS_KEY"].encode()
    assert not any(secret in content for content in written)


def test_ray_down_stops_head(operator, nodes):
    operator.run(f"ray down -y {CLUSTER}")
    assert ":6379" not in nodes["head"].run("ss -ltn").output
