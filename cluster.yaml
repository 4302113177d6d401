# A cluster for Ray's launcher: `ray up cluster.yaml`, from the top of the checkout.
# Set the region and the image id first. docs/guides/cluster.md is the guide.
cluster_name: danetune
max_workers: 4
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # The head plans and writes. Trials run on the workers.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.2xlarge
      # The guide's command prints the id for your region. Do not leave it out: Ray's default image
      # is too old for torch. `resolve:ssm:` would start no worker: the head may not read SSM.
      ImageId: &image FILL-IN-ImageId-see-docs/guides/cluster.md
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 256}}
  gpu_worker:
    # A new worker takes minutes to install torch. With budgets longer than that, 0 saves money.
    min_workers: 1
    max_workers: 4
    node_config:
      InstanceType: g5.12xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      # Workers have no access to S3 without this. The guide shows how to create the profile.
      # IamInstanceProfile: {Name: danetune-worker}

# Ray hashes every file here, ignored or not, and copies it to every node. So list no tables.
# Its warning about mounting single files applies only to Docker.
file_mounts:
  ~/danetune/README.md: README.md
  ~/danetune/constraints.txt: constraints.txt
  ~/danetune/jobs: jobs
  ~/danetune/platform: platform
  ~/danetune/pyproject.toml: pyproject.toml
  ~/danetune/search_spaces: search_spaces
rsync_exclude: [__pycache__]

# These replace Ray's defaults, which install a nightly Ray. constraints.txt pins every version.
setup_commands:
  # LightGBM needs libgomp, and Triton a compiler and Python's headers. A new machine may be running
  # its own updates, which hold apt's locks.
  - >-
    test -x ~/env/bin/pip || (for attempt in $(seq 60); do sudo apt-get update &&
    sudo apt-get install --yes gcc libgomp1 python3-dev python3-venv && break; sleep 10; done &&
    python3 -m venv ~/env)
  - grep -q env/bin ~/.bashrc || echo 'export PATH="$HOME/env/bin:$PATH"' >> ~/.bashrc
  - ~/env/bin/pip install --quiet --constraint ~/danetune/constraints.txt --editable ~/danetune
head_setup_commands:
  - ~/env/bin/pip install --quiet --constraint ~/danetune/constraints.txt boto3
worker_setup_commands: []

# A bare `ray job submit jobs/tune_all.py` runs where Ray was started, so start it in the checkout.
# The job server listens on the head's loopback only: reach it through `ray dashboard cluster.yaml`.
head_start_ray_commands:
  - ray stop
  - >-
    cd ~/danetune && ulimit -n 65536 &&
    ray start --head --port=6379 --object-manager-port=8076 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536 &&
    ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076 --disable-usage-stats
