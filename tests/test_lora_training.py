"""What the LoRA is taught, how it is read, and going on after an interruption."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from credence.adapter.lora import Vocabulary
from credence.adapter.readout import Calibrator
from credence.answers.question import Question
from credence.data.source import Source
from credence.scoring.comparison import said_chance_of_first
from credence.training.lora import tuner
from credence.training.lora.examples import pairwise_examples
from credence.training.lora.packing import packs
from credence.training.plan import PlannedRequest
from credence.training.rollouts import Rollout
from support import user
from tiny_models import tiny_weights

WORDS = Vocabulary(cue_ids=[], digit_rows=[], side_rows=[65, 66])


async def test_a_model_that_has_learnt_its_pairs_prefers_the_more_consistent_question(fake):
    def rollout(text):
        ask = PlannedRequest(
            Source(data="q"), Question(question=text, answers=["it"]), user(text), {}, "readout"
        )
        return Rollout(ask, 0, "usual", None, 0, {}, {})

    agreement = {rollout("Easy?"): 0.9, rollout("Hard?"): 0.2}
    examples = await pairwise_examples(fake.engine, fake.name, list(agreement), agreement, WORDS)
    learnt = {tuple(example.token_ids): example.rows[example.wanted] for example in examples}
    assert sorted(learnt.values()) == WORDS.side_rows  # one pair, in both orders

    async def read(model, token_ids, rows, salt):
        return [0.0 if row == learnt[tuple(token_ids)] else -3.0 for row in rows]

    [model], lora = await fake.engine.models(), SimpleNamespace(name="", pairwise=Calibrator(), **dict(WORDS))
    engine = SimpleNamespace(tokenize=fake.engine.tokenize, read=read)
    scorer = SimpleNamespace(engine=engine, model=model, lora_for=lambda *_, **__: lora)
    assert await said_chance_of_first(scorer, {"messages": user("Easy?")}, {"messages": user("Hard?")}) > 0.9
    assert "A: Easy?" in "".join(map(chr, next(ids for ids, row in learnt.items() if chr(row) == "A")))


def test_training_that_is_interrupted_ends_as_if_it_had_not_been(tmp_path, monkeypatch):
    monkeypatch.setattr(tuner, "SAVING_SECONDS", 0)
    weights, texts = tiny_weights("llama", tmp_path / "model"), [list(range(n, n + 520)) for n in range(4)]

    def trained(progress, most_calls=99):
        own, calls = tuner.Tuner(weights), []

        def loss(pack, states):
            calls.append(pack)
            if len(calls) > most_calls:
                raise KeyboardInterrupt
            return torch.as_tensor(states[:, 0].mean())

        own.train(list(packs(texts, "abcd")), loss, 1, [], tmp_path / progress)
        return own.states([texts[0][:9]], "a"), len(calls)

    whole, calls = trained("whole")
    with pytest.raises(KeyboardInterrupt):
        trained("resumed", most_calls=3)
    resumed, later_calls = trained("resumed")
    assert later_calls == calls - 2
    assert np.array_equal(resumed, whole)
    assert not np.allclose(whole, tuner.Tuner(weights).states([texts[0][:9]], "a"))
