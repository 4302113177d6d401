# Brings the pinned dependencies to a cluster that has only Ray 2.61. From the top of the checkout:
#   ray job submit --runtime-env jobs/runtime_env.yaml -- jobs/tune_all.py --config my.yaml
working_dir: .
# Named like this, the file's lines are sent with the job. Ray caches an environment by those lines,
# and would not notice an edit to a file that a `-r` line names.
pip: constraints.txt
config:
  # Each node installs torch once, and that is several gigabytes.
  setup_timeout_seconds: 1800
