#!/usr/bin/env bash
# Install the last commit into new environments, away from the checkout, and use it there.
#
#   tests/check_install.sh [runtime|full|all [COMMAND...]]
#
# runtime: danetune-runtime's size, its commands, its extras, and its life beside the full package.
# full:    the main job, from a wheel that is built from the sdist, and from a git URL.
#
# It needs the network and about a quarter of an hour, so `make test` does not run it.
# Give it a command, such as one that takes the network away, to run the main job under.
set -euo pipefail
part=${1:-all}
[[ $part =~ ^(runtime|full|all)$ ]] || { echo "usage: $0 [runtime|full|all [COMMAND...]]" >&2; exit 2; }
under=("${@:2}")
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1
python=$(command -v python3)
export PATH="$work/env/bin:$PATH"

git clone --quiet "$checkout" copy
"$python" -m venv builder
builder/bin/pip install --quiet -c copy/constraints.txt -c copy/constraints-dev.txt hatchling
(cd copy && ../builder/bin/hatchling build --target sdist --directory "$work")
tar -xf danetune-*.tar.gz
make --quiet -C danetune-*/ wheels PYTHON="$work/builder/bin/python"
# A job runs the package that lies beside its folder, if there is one.
mv danetune-*/dist copy/jobs copy/constraints.txt copy/tests/formats copy/tests/support/check_served.py .
rm -rf copy builder danetune-*
full=$(echo dist/danetune-*.whl)
runtime=$(echo dist/danetune_runtime-*.whl)

install() { pip install --quiet -c constraints.txt "$@"; }
uninstall() { pip uninstall --quiet --yes "$@"; }
check_served() { python check_served.py "$@"; }
is_runtime() { test "$(python -c 'import danetune.installation as i; print(i.IS_RUNTIME)')" = "$1"; }

# refused MESSAGE ARGUMENT...
refused() {
  local status=0
  danetune "${@:2}" >/dev/null 2>refusal.txt || status=$?
  test $status -eq 2
  test "$(wc -l <refusal.txt)" -eq 1
  grep --fixed-strings "$1" refusal.txt
}

check_runtime() (
  "$python" -m venv env
  install "$runtime"
  pip check
  kilobytes=$(du -sk env | cut -f1)
  megabytes=$((kilobytes * 1024 / 1000000))
  echo "The runtime's environment takes $megabytes MB."
  test $megabytes -lt 550

  for archive in formats/*.tar.xz; do
    mkdir "${kept:=$(basename "$archive" .tar.xz)}"
    tar -xf "$archive" -C "$kept"
    check_served "$kept" danet
    danetune evaluate "$kept/run/models/danet" "$kept/rows.csv" >/dev/null
    newest=$kept kept=
  done
  refused "pip install danetune" tune "$newest/rows.csv" --target label

  pip install --quiet --no-deps --target target "$runtime"
  uninstall danetune-runtime
  PYTHONPATH=target python -m danetune predict "$newest/run/models/danet" "$newest/rows.csv" >/dev/null

  # The full package without its dependencies: which copy runs does not depend on them.
  for first in "$full" "$runtime"; do
    for removed in danetune danetune-runtime; do
      install --no-deps "$first"
      install --no-deps "$full" "$runtime"
      is_runtime False
      danetune --version >/dev/null
      uninstall $removed
      if [[ $removed == danetune ]]; then is_runtime True; else is_runtime False; fi
      python -W ignore -m danetune predict "$newest/run/models/danet" "$newest/rows.csv" >/dev/null
      uninstall danetune danetune-runtime 2>/dev/null
    done
  done
  echo "Installed both packages in each order, and removed each."

  # The ensemble, with the command that its refusal gives. xgboost-cpu must count as XGBoost.
  install "$runtime"
  refused "pip install 'danetune-runtime[" predict "$newest/run" "$newest/rows.csv"
  install "xgboost-cpu==$(sed -n 's/^xgboost==//p' constraints.txt)"
  check_served "$newest" xgboost
  if ! danetune predict "$newest/run" "$newest/rows.csv" >/dev/null 2>refusal.txt; then
    install --no-compile "$(sed "s/.*pip install '\(.*\)'/\1/" refusal.txt)"
  fi
  check_served "$newest" best
  rm -rf env
)

check_full() (
  "$python" -m venv env
  install "$1"
  pip check
  danetune --version
  # The runtime beside it must change nothing.
  install "$runtime"
  ${under[@]+"${under[@]}"} python jobs/tune_all.py --out run
  for table in breast_cancer digits diabetes; do
    test -s "run/$table/report.html"
    test -s "run/$table/models/danet/model.onnx"
  done
  python -X importtime -m danetune predict run/digits/models/danet sklearn:digits \
    >scores.csv 2>imports.txt
  test "$(wc -l <scores.csv)" -eq 1798
  grep --quiet ' danetune.danet.inference$' imports.txt
  if grep --extended-regexp ' (onnx|ray|torch)$' imports.txt; then exit 1; fi
  rm -rf env run
  echo "Installed $1, ran the main job, and predicted with no Ray, torch or onnx."
)

if [[ $part != full ]]; then check_runtime; fi
if [[ $part != runtime ]]; then
  check_full "$full"
  check_full "git+file://$checkout"
fi
