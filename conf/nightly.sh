#!/bin/sh
# nightly.sh INPUT ROOT [DATE]: the steps of the nightly DAG, for cron. DATE defaults to today, UTC.
set -eu

home=$(cd "$(dirname "$0")/.." && pwd)
bin=${RWAUG_BIN:-$home/.venv/bin}
config=${RWAUG_CONFIG:-$home/conf/nightly.toml}
input=$1
root=$2
date=${3:-$(date -u +%F)}
monday=$("$bin/python" -c 'import sys, datetime as d
day = d.date.fromisoformat(sys.argv[1])
print(day - d.timedelta(day.weekday()))' "$date")

tuned=$root/tuning/$monday
pairs=$root/pairs/$date
model=$root/models/$date
lists=$root/lists/$date
set -- --config "$tuned/best.toml" --until "$date" --overwrite

"$bin/rwaug" train "$input" "$tuned" --config "$config" --until "$monday" --reuse
"$bin/rwaug" augment "$input" "$pairs" "$@"
"$bin/rwaug" train "$input" "$model" "$@" --pairs "$pairs" --quality-gate
"$bin/rwaug" recommend "$model" "$lists" --config "$config" --overwrite
"$bin/rwaug" promote "$tuned" "$pairs" "$model" "$lists" --keep 14
