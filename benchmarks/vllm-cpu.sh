#!/usr/bin/env bash
# A real vLLM without a GPU, for tests and benchmarks: vllm-cpu.sh MODEL [vLLM's flags].
# `make .venv-vllm/.installed` installs it. Most CPUs only emulate bfloat16, hence float32.
set -euo pipefail
export VLLM_CPU_KVCACHE_SPACE=2 VLLM_NO_USAGE_STATS=1 VLLM_HOST_IP=127.0.0.1
export VLLM_CPU_OMP_THREADS_BIND="${VLLM_CPU_OMP_THREADS_BIND:-0-1}"
exec "$(dirname "$0")/../.venv-vllm/bin/python" -m vllm.entrypoints.openai.api_server --model "$1" \
  --host 127.0.0.1 --port 8100 --dtype float32 --enforce-eager --max-model-len 2048 --block-size 32 \
  --enable-prompt-tokens-details --disable-uvicorn-access-log "${@:2}"
