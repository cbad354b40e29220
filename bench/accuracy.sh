#!/bin/sh
# The demo specs beside the other model families: bench/accuracy.sh DATA REPORTS [OPTIONS]
set -eu
data=$1 reports=$2
shift 2
others="--family logistic-regression --family random-forest --family catboost"

run() {
  name=$1 file=$2
  shift 2
  # shellcheck disable=SC2086
  .venv/bin/acsrisk evaluate "demo/specs/$name.toml" "$data/$file" --report "$reports/$name" $others "$@"
}

run acs-mace uci_mi/mi_complications.csv --outcome mace --outcome death "$@"
run chd-horizon nhanes_chd/nhanes_chd.csv --outcome death24m "$@"
run stemi-30d gusto/gusto.csv "$@"
