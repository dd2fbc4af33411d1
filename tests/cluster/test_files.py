"""The files in clusters/, each against the schema or validator of whatever reads it."""

import json
import re
import subprocess
from importlib.resources import files

import botocore.session
import jsonschema
import pytest
import yaml
from botocore.validate import validate_parameters

from tests.cluster.hosts import PROJECT

CLUSTERS = PROJECT / "clusters"
VALIDATORS = PROJECT / ".tools/validators/bin"
RAYJOB_SCHEMAS = sorted(PROJECT.parent.glob("shared/schemas/rayjob-*.json"))
LAUNCHER_FILES = ["on-premise.yaml", "aws.yaml"]


def load_manifest(name):
    return yaml.safe_load((CLUSTERS / name).read_text())


def run_validator(*command):
    process = subprocess.run(
        [VALIDATORS / command[0], *command[1:]], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.parametrize("name", LAUNCHER_FILES)
def test_launcher_file_matches_schema_and_is_private(name):
    cluster = load_manifest(name)
    jsonschema.validate(
        cluster, json.loads((files("ray") / "autoscaler/ray-schema.json").read_text())
    )
    assert cluster["auth_mode"] == "token"
    start = cluster["head_start_ray_commands"][-1].split()
    private_options = {
        "--dashboard-host=127.0.0.1",
        "--disable-usage-stats",
        "RAY_USAGE_STATS_REPORT_URL=",
    }
    assert private_options <= set(start)


@pytest.mark.parametrize("name", [*LAUNCHER_FILES, "Dockerfile", "kuberay.yaml"])
def test_cluster_file_pins_tested_ray_version(name):
    text = (CLUSTERS / name).read_text()
    tested_versions = re.findall(r"(?m)^ray==(\S+)", (PROJECT / "constraints.txt").read_text())
    assert len(tested_versions) == 1
    assert re.findall(r'(?:ray\[default\]==|rayVersion: ")([\d.]+)', text) == tested_versions


def test_aws_nodes_match_ec2_api_and_terminate():
    cluster = load_manifest("aws.yaml")
    ec2 = botocore.session.get_session().get_service_model("ec2")
    profiles = {
        resource["Properties"].get("InstanceProfileName")
        for resource in load_manifest("aws-access.yaml")["Resources"].values()
    }
    assert cluster["provider"]["cache_stopped_nodes"] is False
    for node_type in cluster["available_node_types"].values():
        node = node_type["node_config"]
        request = node | {"MinCount": 1, "MaxCount": 1}
        validate_parameters(request, ec2.operation_model("RunInstances").input_shape)
        assert node["InstanceType"] in ec2.shape_for("InstanceType").enum
        assert all(disk["Ebs"]["DeleteOnTermination"] for disk in node["BlockDeviceMappings"])
        # Where either is missing, Ray makes its own, which is wide open.
        assert node["SecurityGroupIds"]
        assert node["IamInstanceProfile"]["Name"] in profiles


def test_rayjob_requires_token_and_deletes_cluster():
    job = load_manifest("kuberay.yaml")["spec"]
    assert job["shutdownAfterJobFinishes"] is True
    assert job["rayClusterSpec"]["authOptions"] == {"mode": "token"}
    assert job["rayClusterSpec"]["headGroupSpec"]["serviceType"] == "ClusterIP"


def list_pod_templates(job):
    cluster = job["rayClusterSpec"]
    groups = [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
    return [job["submitterPodTemplate"], *(group["template"] for group in groups)]


def forbid_unknown_fields(schema):
    """Make a CRD's schema reject the fields that Kubernetes would silently prune."""
    if "properties" in schema and not schema.get("x-kubernetes-preserve-unknown-fields"):
        schema.setdefault("additionalProperties", False)
    children = [schema.get("items"), schema.get("additionalProperties")]
    for child in [*children, *schema.get("properties", {}).values()]:
        if isinstance(child, dict):
            forbid_unknown_fields(child)


@pytest.mark.skipif(not RAYJOB_SCHEMAS, reason="needs ../shared/schemas/rayjob-VERSION.json")
def test_rayjob_matches_kuberay_crd():
    for file in RAYJOB_SCHEMAS:
        schema, manifest = json.loads(file.read_text()), load_manifest("kuberay.yaml")
        forbid_unknown_fields(schema)
        validator = jsonschema.Draft4Validator(schema)
        validator.validate(manifest)
        manifest["spec"]["rayClusterSpec"]["autoscalerOptions"]["misspelt"] = True
        assert not validator.is_valid(manifest)


def test_rayjob_containers_are_unprivileged_and_share_pull_secrets():
    text = (CLUSTERS / "kuberay.yaml").read_text()
    job = yaml.safe_load(text.replace("&pull-secrets []", "&pull-secrets [{name: login}]"))["spec"]
    containers = [job["rayClusterSpec"]["autoscalerOptions"]]
    for pod in (template["spec"] for template in list_pod_templates(job)):
        assert pod["securityContext"]["runAsNonRoot"] is True
        assert pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
        assert pod["imagePullSecrets"] == [{"name": "login"}]
        containers += pod["containers"]
    for container in containers:
        assert container["securityContext"]["allowPrivilegeEscalation"] is False
        assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}


@pytest.mark.cluster
def test_rayjob_pods_match_kubernetes_schema(tmp_path):
    pods = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}} | template
        for template in list_pod_templates(load_manifest("kuberay.yaml")["spec"])
    ]
    (tmp_path / "pods.yaml").write_text(yaml.safe_dump_all(pods))
    run_validator("kubernetes-validate", "--strict", tmp_path / "pods.yaml")


@pytest.mark.cluster
def test_aws_roles_match_cloudformation_schemas():
    run_validator("cfn-lint", "--include-checks", "I", "--template", CLUSTERS / "aws-access.yaml")


@pytest.mark.cluster
def test_dockerfile_passes_hadolint():
    run_validator("hadolint", CLUSTERS / "Dockerfile")
