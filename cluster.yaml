# A cluster for Ray's launcher: `ray up cluster.yaml`, from the top of the checkout.
# docs/guides/cluster.md is the guide. Set the region, and an instance profile if you use S3.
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
      # Ray's default image is Ubuntu 18.04, which is too old for torch.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 256}}
  gpu_worker:
    # A new worker takes minutes to install torch. With budgets longer than that, 0 saves money.
    min_workers: 1
    max_workers: 4
    # danetune reads these to plan for workers that are not up yet.
    resources: {CPU: 48, GPU: 4}
    node_config:
      InstanceType: g5.12xlarge
      ImageId: *image
      BlockDeviceMappings: *disk

file_mounts:
  ~/danetune: .
rsync_exclude: ["**/.git", "**/.git/**"]
rsync_filter: [.gitignore]

# These replace Ray's defaults, which install a nightly Ray. constraints.txt pins every version.
setup_commands:
  - test -d ~/env || (sudo apt-get update && sudo apt-get install --yes python3-venv)
  - test -d ~/env || python3 -m venv ~/env
  - grep -q env/bin ~/.bashrc || echo 'export PATH="$HOME/env/bin:$PATH"' >> ~/.bashrc
  - ~/env/bin/pip install --quiet --constraint ~/danetune/constraints.txt --editable ~/danetune
head_setup_commands:
  - ~/env/bin/pip install --quiet boto3==1.43.11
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
