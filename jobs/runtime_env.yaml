# Brings the pinned dependencies to a cluster that has only Ray 2.61. From the top of the checkout:
#   ray job submit --runtime-env jobs/runtime_env.yaml -- jobs/tune_all.py --config my.yaml
working_dir: .
pip:
  packages:
    - -r ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}/constraints.txt
config:
  # Each node installs torch once, and that is several gigabytes.
  setup_timeout_seconds: 1800
