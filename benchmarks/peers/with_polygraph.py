"""lm-polygraph's estimators, in its own environment. They score the answers of the job."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest

import torch
from lm_polygraph import estimators
from lm_polygraph.stat_calculators import EntropyCalculator
from transformers import AutoModelForCausalLM

ESTIMATORS = [
    estimators.MaximumSequenceProbability(),
    estimators.Perplexity(),
    estimators.MeanTokenEntropy(),
    estimators.SelfCertainty(),
    estimators.RenyiNeg(),
    estimators.FisherRao(),
]
ON_SAMPLES = [
    estimators.LexicalSimilarity(metric="rougeL"),
    estimators.DegMat(similarity_score="Jaccard_score"),
    estimators.EigValLaplacian(similarity_score="Jaccard_score"),
]


@torch.no_grad()
def statistics(model, prompt_ids, answer_ids, samples):
    written = [*answer_ids, model.config.eos_token_id]
    logits = model(
        torch.tensor([prompt_ids + answer_ids], device=model.device), logits_to_keep=len(written)
    ).logits[0]
    logprobs = logits.log_softmax(-1).cpu().numpy()
    found = {"greedy_log_probs": [logprobs], "sample_texts": [samples]}
    found["greedy_log_likelihoods"] = [logprobs[range(len(written)), written].tolist()]
    return found | EntropyCalculator()(found)


if __name__ == "__main__":
    job, output, sys.stdout = json.loads(input()), sys.stdout, sys.stderr
    model, scores = AutoModelForCausalLM.from_pretrained(job["model"], dtype=torch.float32), {}
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    torch.set_num_threads(1)

    def estimates(answer):
        token_ids, samples = answer
        found = statistics(model, *token_ids, samples)
        return {str(e): -float(e(found)[0]) for e in ESTIMATORS + ON_SAMPLES * bool(samples)}  # uncertainties

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for row in pool.map(estimates, zip_longest(job["token_ids"], job["samples"])):
            for name, value in row.items():
                scores.setdefault(name, []).append(value)
    print(json.dumps(scores), file=output, flush=True)
