#!/usr/bin/env bash
# The quality of segment scores, as JSON files and a plot in OUT_DIR: segments.sh DATA_DIR OUT_DIR [options of `credence eval`].
set -euo pipefail
data=$1 out=$2
options=(--model HuggingFaceTB/SmolLM2-360M-Instruct "${@:3}")

measure() {  # name, file, questions, longest answer, more options
  credence eval --json --data "$data/$2.jsonl" --limit "$3" --max-tokens "$4" "${@:5}" "${options[@]}" > "$out/$1.json"
}

both=(--temperature 0 --temperature 1)
measure mawps mawps 500 200 --segments paragraph "${both[@]}"
measure gsm8k gsm8k.test 400 256 --segments paragraph
measure commonsenseqa commonsenseqa.dev 400 128 --segments paragraph "${both[@]}" --instruction "Give the answer and explain why."
python "$(dirname "$0")/stop_below.py" "$out/stop-below.png" "$out"/{mawps,gsm8k,commonsenseqa}.json

measure strategies mawps 500 200 --segments sentence --segments periodic --segments entropy --no-ask-the-model "${both[@]}"
measure lookahead mawps 120 200 --lookahead 4 --temperature 1
