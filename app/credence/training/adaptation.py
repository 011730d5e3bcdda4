"""Adapting an adapter to a domain with a few hundred labels, after EliCal (arXiv:2510.17509).

So few cannot spare a part for calibration and another for measuring, so cross-validation does both.
"""

import logging

import numpy as np
from scipy.special import logit

from credence.adapter.feature_names import Purpose
from credence.adapter.format import Adapter
from credence.adapter.readout import Readout
from credence.training.assembly import FEWEST_FITTED_QUESTIONS, Fitted, add_scope_tests, measured, too_alike
from credence.training.dataset import Dataset
from credence.training.examples import Examples, Table
from credence.training.output_embedding import OutputEmbedding
from credence.training.probe import fit_probe
from credence.training.readout import Standardiser, has_both_kinds
from credence.training.segments import even_segments

logger = logging.getLogger(__name__)

# Scaled up, the old logit all but escapes the penalty. The first penalty leaves nothing but that logit.
_OLD_LOGIT_SCALE = 300
_PENALTIES = (10_000.0, 1000.0, 300.0, 100.0, 30.0)


def adapt_readout(old: Readout, examples: Examples, embedding: OutputEmbedding) -> tuple[Readout, np.ndarray]:
    """The old logit, rescaled, plus a shrunken linear correction. Also gives cross-validated scores."""
    inputs, scaler = examples.inputs(embedding, old.rows), Standardiser.of(examples, embedding, old.rows)
    before = old.logits(inputs)
    features = np.column_stack([_OLD_LOGIT_SCALE * (before - before.mean()), scaler(inputs)])
    probe = fit_probe(features, np.ones((len(inputs), 1)), examples.targets, examples.groups, _PENALTIES)
    found, bias = probe.experts.weights[:, 0], probe.experts.biases[0]
    slope = _OLD_LOGIT_SCALE * found[0]
    weights, shift = scaler.on_inputs(found[1:], bias - slope * before.mean())
    return old.corrected(slope, weights, shift), probe.held_out_scores


async def adapt(name: str, base: Adapter, dataset: Dataset) -> Adapter:
    """What the new questions cannot vouch for is left out: votes, SCA, error bounds and other read-outs."""
    fitted: dict[Purpose, Fitted] = {}
    main: Purpose = "answer" if dataset.answers else "supplied"
    for purpose, old in base.readouts.items():
        table = dataset.table(purpose)
        examples = table.examples
        if len(set(examples.groups)) >= FEWEST_FITTED_QUESTIONS and has_both_kinds(examples.labels):
            logger.info("Adapting the %s read-out on %d examples", purpose, len(table.places))
            readout, scores = adapt_readout(old, examples, dataset.embedding)
            part = Fitted(
                table, dataset.out_of_scope(purpose), readout, logit(np.clip(scores, 1e-6, 1 - 1e-6))
            )
            add_scope_tests(part, dataset)
            fitted[purpose] = part
        elif purpose == main:
            raise too_alike(examples.labels)

    def every_row(table: Table) -> np.ndarray:
        return np.arange(len(table.places))

    held_out, readouts = (
        measured(fitted, every_row),
        {purpose: part.readout for purpose, part in fitted.items()},
    )
    fitting = {"from": base.id} | {purpose: part.findings for purpose, part in fitted.items()}
    segments = even_segments(dataset.surprisal_threshold) if "prefix" in fitted else None
    own = await dataset.adapter(
        name, base.readouts | readouts, fitting=fitting, held_out=held_out, segments=segments
    )
    changes = {"seen_questions": f"{base.seen_questions} {own.seen_questions}"}
    if main == "answer":
        return own.model_copy(update=changes | {"readouts": readouts})
    kept = {
        "name": name,
        "readouts": own.readouts,
        "supplied_scope": own.supplied_scope,
        "data": base.data + own.data,
    }
    return Adapter(**dict(base) | changes | kept | {"held_out": base.held_out | held_out})
