"""uqlm, in its own environment. Each line of input is a job, and gets a line of output."""

import asyncio
import json
import sys
import tempfile
import time

from langchain_core.callbacks import UsageMetadataCallbackHandler
from langchain_openai import ChatOpenAI
from transformers import AutoModelForSequenceClassification, AutoTokenizer
from uqlm import BlackBoxUQ, WhiteBoxUQ

ENTAILMENT_MODEL = "cross-encoder/nli-deberta-v3-xsmall"  # in place of the default, deberta-large-mnli
SCORERS = ["semantic_negentropy", "noncontradiction", "exact_match", "cosine_sim"]


def in_uqlms_label_order(folder):
    model = AutoModelForSequenceClassification.from_pretrained(ENTAILMENT_MODEL)
    order = [model.config.label2id[label] for label in ("contradiction", "neutral", "entailment")]
    for parameter in model.classifier.parameters():
        parameter.data = parameter.data[order]
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(ENTAILMENT_MODEL).save_pretrained(folder)
    return folder


async def scores(job, entailment):
    black = BlackBoxUQ(scorers=SCORERS, use_best=False, nli_model_name=entailment)
    white = WhiteBoxUQ(scorers=["min_probability", "sequence_probability"])
    found = black.score(job["answers"][: len(job["samples"])], job["samples"], show_progress_bars=False).data
    found |= (await white.score(job["logprobs"], show_progress_bars=False)).data
    return {name: list(map(float, found[name])) for name in [*SCORERS, *white.scorers]}


async def timing(job, entailment):
    usage = UsageMetadataCallbackHandler()
    chat = ChatOpenAI(api_key="unused", temperature=0, callbacks=[usage], timeout=3600, **job["chat"])
    scorer = BlackBoxUQ(chat, SCORERS, use_best=False, nli_model_name=entailment, system_prompt=job["system"])
    start = time.perf_counter()
    result = await scorer.generate_and_score(job["questions"], num_responses=5, show_progress_bars=False)
    seconds = time.perf_counter() - start
    if "Unable to get response" in str(result.data):
        sys.exit("An answer got no score, so the run does not count.")
    [tokens] = usage.usage_metadata.values()
    return {"seconds": seconds, "tokens": tokens["output_tokens"]}


async def main(entailment):
    output, sys.stdout = sys.stdout, sys.stderr
    for job in map(json.loads, sys.stdin):
        print(
            json.dumps(await (timing if "chat" in job else scores)(job, entailment)), file=output, flush=True
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(in_uqlms_label_order(folder)))
