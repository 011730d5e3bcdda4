#!/usr/bin/env bash
# What `make bench` runs: speed.sh DATA_DIR [PART]... Leave the machine otherwise idle.
set -euo pipefail
cd "$(dirname "$0")/.."
questions=$1/triviaqa.dev.jsonl url=http://127.0.0.1:8100/v1
parts=("${@:2}")
[ ${#parts[@]} -gt 0 ] || parts=(cost waiting throughput adapter quality gateway embedded scaling fitting)

dtype=$(grep -q avx512_bf16 /proc/cpuinfo && echo bfloat16 || echo float32)  # whichever is faster
with_vllm() (  # model and flags as one word, then a benchmark and its arguments
  mkdir -p runs
  benchmarks/vllm-cpu.sh $1 --dtype $dtype > runs/vllm.log 2>&1 &
  trap 'kill $!; wait' EXIT
  until curl -sf "$url/models" > /dev/null; do kill -0 $!; sleep 1; done
  python "benchmarks/$2" "$questions" "$url" "${@:3}"
)

model=ibm-granite/granite-4.0-350m fitted=runs/granite data=$1
adapter() {
  [ -f $fitted/adapter.json ] && return
  credence fit --model $model --data "$data/triviaqa.train.jsonl" --limit 6000 --samples 0 --token-budget 0 \
    --vote-questions 0 --out-of-scope 0 --request-template benchmarks/recipes/one-sentence.json \
    --concurrency 96 --out $fitted
}
timed() {
  [ -d runs/timing ] || credence fit --recipe benchmarks/recipes/timing.toml --concurrency 96 --out runs/timing
  CREDENCE_ADAPTER=runs/timing with_vllm $model "$1"
}
cost() { timed scoring_cost.py; }
waiting() { timed score_wait.py; }
throughput() { timed peer_throughput.py; }
quality() { python benchmarks/peer_quality.py "$questions" $fitted; }
gateway() { python benchmarks/relay.py; }
embedded() { python benchmarks/embedded.py "$questions" $fitted; }
scaling() { python benchmarks/scaling.py; }
fitting() { python benchmarks/fit_size.py; }

for part in "${parts[@]}"; do
  echo "== $part"
  $part
done
