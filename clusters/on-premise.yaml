# Your own Linux machines, over ssh. Edit the lines marked EDIT, then from the project's directory:
#   pip wheel --no-deps -w dist .
#   ray up -y clusters/on-premise.yaml
# Each machine needs rsync and the same Python (3.11 or later, down to the patch level) with venv.
cluster_name: raysearch
auth_mode: token

provider:
  type: local
  head_ip: 192.0.2.10  # EDIT
  worker_ips: [192.0.2.11, 192.0.2.12]  # EDIT

auth:
  ssh_user: ubuntu  # EDIT
  ssh_private_key: ~/.ssh/raysearch  # EDIT. Ray copies this key to the head: make one for the purpose.

# All that the nodes are sent. Put experiment files, small tables and your own modules in experiments/.
file_mounts:
  ~/raysearch-work/dist: dist
  ~/raysearch-work/experiments: experiments

setup_commands:
  - test -d ~/raysearch-work/venv || python3 -m venv ~/raysearch-work/venv
  - grep -q raysearch-work ~/.bashrc || echo 'export PATH=~/raysearch-work/venv/bin:$PATH' >> ~/.bashrc
  # Never install by the bare name: "raysearch" on PyPI is another project. For a git URL, set
  # source=git+https://HOST/OWNER/raysearch.git@COMMIT and drop dist from file_mounts.
  - >-
    source=$(ls -t ~/raysearch-work/dist/raysearch-*.whl | head -n 1) &&
    ~/raysearch-work/venv/bin/python -m pip install -q --force-reinstall --no-deps "$source" &&
    ~/raysearch-work/venv/bin/python -m pip install -q "ray[default]==2.61.0" "$source"

# Ray 2.61's default autoscaler starts only one worker on listed machines, so this selects the older.
# Ray reports once even with statistics off, unless it has no address to report to.
head_start_ray_commands:
  - ray stop
  - >-
    RAY_enable_autoscaler_v2=0 RAY_USAGE_STATS_REPORT_URL=
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
