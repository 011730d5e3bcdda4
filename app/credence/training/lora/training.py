"""Training one LoRA for the chosen tasks, and calibrating what it says."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from credence.adapter.canaries import record_canaries
from credence.adapter.lora import Lora, Vocabulary, find_vocabulary, pair_logit, stated_logit
from credence.adapter.readout import Calibrator, Readout
from credence.answers.embedder import Embedder
from credence.engines.base import Json
from credence.evaluation.intervals import measure, rounded
from credence.evaluation.metrics import auroc
from credence.settings import AGREEMENT_TASKS, LoraTask
from credence.training.consistency import agreements
from credence.training.dataset import Dataset
from credence.training.examples import Table
from credence.training.heads import Fitted
from credence.training.lora.examples import (
    TrainingExample,
    pair_prompts,
    pairwise_examples,
    stated_examples,
    unequal_pairs,
)
from credence.training.lora.grace import Grace, teacher_targets
from credence.training.lora.packing import Pack, packs
from credence.training.lora.tuner import Tuner
from credence.training.readout import fit_calibrator, has_both_kinds
from credence.training.rollouts import Rollout

# A prompt's further answers teach the LoRA little, and each costs a forward and a backward pass.
_MOST_ANSWERS_A_QUESTION = 3
_PROGRESS = "lora-progress.pt"


@dataclass(frozen=True)
class Trainer:
    tuner: Tuner
    dataset: Dataset
    embedder: Embedder
    tasks: Sequence[LoraTask]
    epochs: int
    out: Path

    async def __call__(self, whole: Fitted) -> tuple[Lora, Json]:
        engine, model = self.dataset.engine, self.dataset.model
        words = await find_vocabulary(engine, model)
        if grace := await self.train(whole, words):
            self._read_again(whole, grace)
        rows = _readout(whole).rows
        canaries = await record_canaries(engine, model, rows)
        texts = [canary.token_ids for canary in canaries]
        for canary, read in zip(canaries, self._reads(texts, rows), strict=True):
            canary.read = np.round(read.astype(float), 3).tolist()
        lora = Lora(
            name=self.tuner.save(self.out, model), tasks=list(self.tasks), canaries=canaries, **dict(words)
        )
        held_out = await self._calibrate(lora, words) if self.dataset.grader else {}
        (self.out / _PROGRESS).unlink(missing_ok=True)
        return lora, held_out

    async def train(self, whole: Fitted, words: Vocabulary) -> Grace | None:
        rollouts = [rollout for rollout, _ in whole.table.places]
        wanted = whole.table.rows("readout").tolist() if "cnf" in self.tasks else []
        rows = _first_of_each(rollouts, wanted, _MOST_ANSWERS_A_QUESTION)
        answers = [rollouts[row].answer for row in rows]
        examples = whole.table.examples(np.array(rows, int))
        lessons = await self._lessons(words)
        sequences = [answer.all_ids for answer in answers] + [lesson.token_ids for lesson in lessons]
        batches = list(packs(sequences, [*examples.groups, *(lesson.group for lesson in lessons)]))
        grace = None
        if answers:
            starts = [len(answer.prompt_ids) for answer in answers]
            targets = teacher_targets(examples, self.tuner.middle_states(batches, starts))
            grace = Grace(self.tuner, _readout(whole), self.dataset.embedding, examples, targets, starts)

        def loss(pack: Pack, states: torch.Tensor) -> torch.Tensor:
            total = grace.loss(pack, states) if grace else 0.0
            if taught := [index for index in pack.paths if index >= len(answers)]:
                logits = self.tuner.logits(states[[pack.paths[index][-1] for index in taught]])
                own = [lessons[index - len(answers)] for index in taught]
                losses = [-row[e.rows].log_softmax(0)[e.wanted] for row, e in zip(logits, own, strict=True)]
                total = total + torch.stack(losses).mean()
            return torch.as_tensor(total)

        self.tuner.train(batches, loss, self.epochs, [grace.change] if grace else [], self.out / _PROGRESS)
        return grace

    def stated_logits(self, texts: list[list[int]], words: Vocabulary) -> np.ndarray:
        return stated_logit(self._reads([text + words.cue_ids for text in texts], words.digit_rows))

    async def pair_logits(self, pairs: list[tuple[Rollout, Rollout]], words: Vocabulary) -> np.ndarray:
        both_ways = [order for a, b in pairs for order in ((a, b), (b, a))]
        prompts = await pair_prompts(self.dataset.engine, self.dataset.model, both_ways)
        return pair_logit(self._reads(prompts, words.side_rows).reshape(-1, 2, 2))

    async def _lessons(self, words: Vocabulary) -> list[TrainingExample]:
        if not AGREEMENT_TASKS & set(self.tasks):
            return []
        dataset, usual = self.dataset, self._usual("readout")
        agreement, greedy = await agreements(usual, self.embedder), [r for r in usual if r.temperature == 0]
        lessons = stated_examples(greedy, agreement, dataset.targets, words) if "stated" in self.tasks else []
        if "pairwise" in self.tasks:
            lessons += await pairwise_examples(dataset.engine, dataset.model, greedy, agreement, words)
        return lessons

    async def _calibrate(self, lora: Lora, words: Vocabulary) -> Json:
        """Set the calibrator of each task that has one, and return the metrics on held-out questions."""
        held_out: Json = {}
        for task in AGREEMENT_TASKS & set(self.tasks):
            logits, labels, _ = await self._said(task, "calibration", words)
            calibrator = Calibrator(slope=0)  # an even chance, where too few cases can say more
            if has_both_kinds(labels):
                calibrator = fit_calibrator(logits, labels, np.full(len(labels), True))
            if task == "pairwise":
                calibrator.intercept = 0  # neither side has an edge
            setattr(lora, task, calibrator)
            logits, labels, groups = await self._said(task, "held_out", words)
            held_out[task] = measure(labels, calibrator(logits), groups) if len(labels) else None
        return held_out

    async def _said(self, task: LoraTask, part: str, words: Vocabulary) -> tuple[np.ndarray, ...]:
        """The logit, the truth and the group of each case in one part of the questions."""
        usual, targets = self._usual(part), self.dataset.targets
        cases = [usual[index] for index in _first_of_each(usual, range(len(usual)), 2)]
        if task == "stated":
            logits = self.stated_logits([rollout.answer.all_ids for rollout in cases], words)
        else:
            greedy = [rollout for rollout in cases if rollout.temperature == 0]
            pairs = unequal_pairs(greedy, targets, len(greedy))
            logits, cases = await self.pair_logits(pairs, words), [first for first, _ in pairs]
        return (
            logits,
            np.array([targets[r] > 0 for r in cases], bool),
            np.array([r.ask.question.group for r in cases]),
        )

    def _read_again(self, whole: Fitted, grace: Grace) -> None:
        """From here on, the answers' states are those under the LoRA."""
        held_out = whole.table.rows("held_out")
        if self.dataset.grader:
            whole.findings["auroc_without_lora"] = rounded(
                auroc(whole.table.labels[held_out], whole.logits[held_out])
            )
        # Each costs a forward pass, and those that it was trained on would only flatter it.
        unseen = [place for place in whole.table.places if place[0].ask.part != "readout"]
        whole.table = Table("answer", unseen, whole.table.grades)
        for table in (whole.table, whole.outside):
            texts = [rollout.answer.all_ids for rollout, _ in table.places]
            table.states = self.tuner.states(texts, table.groups)
        whole.head = grace.readout()
        whole.logits = whole.head.logits(whole.table.inputs(self.dataset.embedding, whole.head.rows))

    def _usual(self, part: str) -> list[Rollout]:
        return [r for r in self.dataset.of_use("answers") if r.role == "usual" and r.ask.part == part]

    def _reads(self, texts: list[list[int]], rows: list[int]) -> np.ndarray:
        return self.dataset.embedding.logits(self.tuner.states(texts, [""] * len(texts)), rows)


def _readout(part: Fitted) -> Readout:
    assert isinstance(part.head, Readout)
    return part.head


def _first_of_each(rollouts: list[Rollout], among: Sequence[int], count: int) -> list[int]:
    """The indices of each question's first answers."""
    by_question: dict[str, list[int]] = {}
    for index in among:
        by_question.setdefault(rollouts[index].ask.question.identity, []).append(index)
    return [index for some in by_question.values() for index in some[:count]]
