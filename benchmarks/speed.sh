#!/usr/bin/env bash
# What `make bench` runs: speed.sh DATA_DIR [PART]... Leave the machine otherwise idle.
set -euo pipefail
cd "$(dirname "$0")/.."
questions=$1/triviaqa.dev.jsonl url=http://127.0.0.1:8100/v1
parts=("${@:2}")
[ ${#parts[@]} -gt 0 ] || parts=(cost waiting throughput quality gateway embedded scaling fitting)

with_vllm() (  # model and flags as one word, then a benchmark and its arguments
  mkdir -p runs
  benchmarks/vllm-cpu.sh $1 > runs/vllm.log 2>&1 &
  trap 'kill $!; wait' EXIT
  until curl -sf "$url/models" > /dev/null; do kill -0 $!; sleep 1; done
  python "benchmarks/$2" "$questions" "$url" "${@:3}"
)

default=HuggingFaceTB/SmolLM2-360M-Instruct small=HuggingFaceTB/SmolLM2-135M-Instruct
cost() { with_vllm $default scoring_cost.py; }
waiting() { with_vllm "$small --max-num-seqs 8 --scheduling-policy priority" score_wait.py 8; }
throughput() { with_vllm $default peer_throughput.py; }
quality() { python benchmarks/peer_quality.py "$questions"; }
gateway() { python benchmarks/relay.py; }
embedded() { python benchmarks/embedded.py "$questions"; }
scaling() { python benchmarks/scaling.py; }
fitting() { python benchmarks/fit_size.py; }

for part in "${parts[@]}"; do
  echo "== $part"
  $part
done
