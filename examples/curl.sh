#!/usr/bin/env bash
set -euo pipefail
url=${CREDENCE_URL:-http://127.0.0.1:8000/v1}
request='"messages": [{"role": "user", "content": "What is the capital of France?"}], "temperature": 0'
headers=(-H "Content-Type: application/json" -H "Authorization: Bearer ${CREDENCE_API_KEY:-unused}")

curl -sS "$url/chat/completions" "${headers[@]}" -d "{$request}"
echo
curl -sSN "$url/chat/completions" "${headers[@]}" -d "{$request, \"stream\": true}"
