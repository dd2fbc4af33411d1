# EC2 machines that come and go with the work. Create the firewall and the roles once, with
# aws-access.yaml. Edit the lines marked EDIT, then from the project's directory:
#   pip wheel --no-deps -w dist .
#   ray up -y clusters/aws.yaml
cluster_name: raysearch  # aws-access.yaml lets the head manage only instances with this name
auth_mode: token
max_workers: 8  # EDIT
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1  # EDIT
  cache_stopped_nodes: false  # terminate: a stopped instance still bills for its disk

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # the driver has the head to itself
    node_config:
      <<: &every_node
        SecurityGroupIds: [sg-00000000000000000]  # EDIT: the output of aws-access.yaml
        ImageId: resolve:ssm:/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 40, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
      InstanceType: m7i.xlarge
      IamInstanceProfile: {Name: raysearch-head}
  worker:
    min_workers: 0
    resources: {}
    node_config:
      <<: *every_node
      InstanceType: c7i.2xlarge  # EDIT
      IamInstanceProfile: {Name: raysearch-worker}
      # A lost worker's candidates are scored again, so spot instances are safe:
      # InstanceMarketOptions: {MarketType: spot}

# All that the nodes are sent. Put experiment files, small tables and your own modules in experiments/.
file_mounts:
  ~/raysearch-work/dist: dist
  ~/raysearch-work/experiments: experiments

setup_commands:
  - cloud-init status --wait; sudo apt-get update -q && sudo apt-get -o DPkg::Lock::Timeout=300 install -qy python3-venv
  - test -d ~/raysearch-work/venv || python3 -m venv ~/raysearch-work/venv
  - grep -q raysearch-work ~/.bashrc || echo 'export PATH=~/raysearch-work/venv/bin:$PATH' >> ~/.bashrc
  # Never install by the bare name: "raysearch" on PyPI is another project. For a git URL, set
  # source=git+https://HOST/OWNER/raysearch.git@COMMIT and drop dist from file_mounts.
  - >-
    source=$(ls -t ~/raysearch-work/dist/raysearch-*.whl | head -n 1) &&
    ~/raysearch-work/venv/bin/python -m pip install -q --force-reinstall --no-deps "$source" &&
    ~/raysearch-work/venv/bin/python -m pip install -q "ray[default]==2.61.0" "$source"

head_setup_commands:
  - ~/raysearch-work/venv/bin/python -m pip install -q "boto3>=1.35"

# Ray reports once even with statistics off, unless it has no address to report to.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_USAGE_STATS_REPORT_URL=
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
