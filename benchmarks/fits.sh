#!/usr/bin/env bash
# The other ways to fit, each beside the usual one: fits.sh DATA_DIR OUT_DIR [many-labels|no-labels|adapt|lora|tasks]...
set -euo pipefail
data=$1 out=$2 recipes=$(dirname "$0")/recipes
short=(--request-template "$recipes/one-sentence.json")

fit() {  # name, recipe, more options
  credence fit --recipe "$recipes/$2.toml" --data-dir "$data" --out "$out/$1" "${@:3}"
}

measure() {  # adapter, file, questions, more options
  credence eval --json --adapter "$out/$1" --data "$data/$2.jsonl" --limit "$3" "${short[@]}" "${@:4}" > "$out/$1-$2.json"
}

many-labels() {
  credence fit --model HuggingFaceTB/SmolLM2-360M-Instruct --data "$data/triviaqa.train.jsonl" --limit 6000 "${short[@]}" --samples 0 \
    --token-budget 0 --vote-questions 0 --out-of-scope 0 --out "$out/many"
  measure many triviaqa.dev 1500
}

no-labels() {
  fit labelled agreement
  fit unlabelled agreement --no-labels
  for name in labelled unlabelled; do measure $name triviaqa.dev 1500; done
}

adapt() {
  credence fit --from smollm2-360m --data "$data/sciq.train.jsonl" --limit 300 "${short[@]}" \
    --token-budget 0 --out-of-scope 0 --out "$out/adapted"
  credence fit --model HuggingFaceTB/SmolLM2-360M-Instruct --if-missing --out "$out/shipped"
  for name in shipped adapted; do measure $name sciq.test 750 --temperature 0 --temperature 1; done
}

lora() {
  fit plain lora
  fit lora lora --lora
  for name in plain lora; do measure $name triviaqa.dev 1500; done
}

tasks() {
  for name in stated pairwise stated+pairwise; do
    fit $name tasks --lora-task ${name/+/ --lora-task }
    # So that each LoRA is also served for the task that it never learnt.
    sed -i -E 's/"tasks":\[[^]]*\]/"tasks":["stated","pairwise"]/' "$out/$name/adapter.json"
    for set in triviaqa.dev mawps; do measure $name $set 120 --method stated --baseline-samples 7; done
  done
}

for part in "${@:3}"; do $part; done
