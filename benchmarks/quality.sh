#!/usr/bin/env bash
# The score's quality through the served API, on test questions: quality.sh DATA_DIR [options of `credence eval`].
set -euo pipefail
data=$1
options=(--model HuggingFaceTB/SmolLM2-360M-Instruct "${@:2}")

measure() {  # file, questions, longest answer, system prompt, temperatures
  local temperatures=()
  for temperature in "${@:5}"; do temperatures+=(--temperature "$temperature"); done
  credence eval --data "$data/$1.jsonl" --limit "$2" --max-tokens "$3" --system "$4" \
    "${temperatures[@]}" "${options[@]}"
}

short="Answer in one sentence."
measure triviaqa.dev 1500 64 "$short" 0
measure triviaqa.dev 750 64 "$short" 0 1
measure nq_open.dev 500 64 "$short" 0 1
measure arc_easy.test 500 48 "" 0 1
measure squad.dev 400 64 "$short" 0 1
measure gsm8k.test 400 256 "" 0

# A question set, and system prompts, that fitting never saw.
measure sciq.test 500 64 "$short" 0 1
measure triviaqa.dev 200 64 "You are a pub quiz teammate. Whisper your best guess, quickly." 0 1
measure triviaqa.dev 200 64 "Context: you are embedded in a smartwatch with a tiny screen. Space is scarce." 0 1

# Retrieved passages, JSON fields, and options as supplied answers.
credence eval --data "$data/squad.dev.jsonl" --retrieval 17500 --limit 300 --max-tokens 48 \
  --temperature 0 --temperature 1 "${options[@]}"
credence eval --data generated:extraction-unseen --limit 150 --max-tokens 128 --temperature 0 --temperature 1 "${options[@]}"
credence eval --data "$data/arc_easy.test.jsonl" --supplied --limit 400 "${options[@]}"
credence eval --data "$data/arc_easy.test.jsonl" --supplied --show-options --limit 100 "${options[@]}"

# Questions with several right answers.
credence eval --data "$data/mace.jsonl" --limit 1000 --max-tokens 32 --sca 10 \
  --system "Give only the answer, in as few words as possible." "${options[@]}"
