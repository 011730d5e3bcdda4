"""One head of either signal: fitted anew on its own part of the questions, or adapted from an older one."""

import logging
from dataclasses import dataclass, field

import numpy as np

from credence.adapter.feature_names import READ_FEATURES
from credence.adapter.readout import Readout
from credence.adapter.tap_head import TapHead
from credence.engines.base import Json
from credence.evaluation.intervals import rounded
from credence.evaluation.metrics import auroc
from credence.hashing import digest
from credence.training.dataset import Dataset
from credence.training.examples import Table
from credence.training.readout import adapt_readout, fit_calibrator, fit_readout, has_both_kinds
from credence.training.tap_heads import adapt_tap_head, fit_tap_head, tap_logits

logger = logging.getLogger(__name__)

FEWEST_FITTED_QUESTIONS = 100  # for any one head
# A read-out is fitted in memory, on a sample of this size at most: 41,000 states of an 8B model.
_MOST_STATE_VALUES = 41_000 * 4096

Head = Readout | TapHead


@dataclass
class Fitted:
    table: Table
    outside: Table  # requests that are out of scope
    head: Head
    logits: np.ndarray  # for each of the table's rows
    findings: Json = field(default_factory=dict)
    adapted_from: Head | None = None  # its logits are then cross-validated

    @property
    def scores(self) -> np.ndarray:
        return self.head.calibrator(self.logits)

    @property
    def unseen(self) -> np.ndarray:
        """The rows whose scores no part of the fit was chosen by."""
        return self.table.random_rows if self.adapted_from else self.table.rows("held_out")


def fit_head(dataset: Dataset, table: Table, tapped: bool, old: Head | None = None) -> Fitted | None:
    """An uncalibrated head. None where the table has too few questions, or too few of one grade."""
    if not table.places:
        return None
    # Without labels there is nothing to calibrate or measure on, and a few hundred can spare none.
    every = np.arange(len(table.places))
    needed = (
        [table.rows("readout"), table.rows("calibration")]
        if dataset.grader and not old
        else [every, table.random_rows]
    )
    if not _is_enough(table, needed[0]) or not has_both_kinds(table.labels[needed[-1]]):
        return None
    kind = f"{table.purpose} head of the {'tap' if tapped else 'read'}"
    logger.info("%s the %s on %d examples", "Adapting" if old else "Fitting", kind, len(needed[0]))
    head, logits, findings = _trained(dataset, table, needed[0], tapped, old)
    return Fitted(
        table, dataset.out_of_scope(table.purpose), head, logits, findings | {"examples": len(needed[0])}, old
    )


def calibrate(part: Fitted) -> None:
    table = part.table
    both = calibrating = table.random_rows
    if not part.adapted_from:
        calibrating = table.rows("calibration")
        both = np.intersect1d(both, np.union1d(table.rows("readout"), calibrating))
    elif len(both) == len(table.places):  # its correction was a logistic regression on these very rows
        return
    part.head.calibrator = fit_calibrator(part.logits[both], table.labels[both], np.isin(both, calibrating))


def learning_curve(dataset: Dataset, part: Fitted) -> Json:
    """The AUROC on unseen answers, with half of the questions and with all. Empty where half is too few."""
    table, old = part.table, part.adapted_from
    fitted = np.arange(len(table.places)) if old else table.rows("readout")
    half = fitted[[int(digest(f"half {group}", 1), 16) % 2 == 0 for group in table.groups[fitted]]]
    if not _is_enough(table, half, FEWEST_FITTED_QUESTIONS // 4):
        return {}
    logger.info("Fitting on half of the questions, to see whether more would help")
    logits = _trained(dataset, table, half, isinstance(part.head, TapHead), old)[1]
    rows = half if old else np.union1d(table.rows("calibration"), table.rows("held_out"))
    labels = table.labels[rows]
    return {
        "auroc_with_half": rounded(auroc(labels, logits if old else logits[rows])),
        "auroc_with_all": rounded(auroc(labels, part.logits[rows])),
    }


def _is_enough(table: Table, rows: np.ndarray, fewest: int = FEWEST_FITTED_QUESTIONS) -> bool:
    return len(set(table.groups[rows])) >= fewest and has_both_kinds(table.labels[rows])


def _trained(
    dataset: Dataset, table: Table, rows: np.ndarray, tapped: bool, old: Head | None
) -> tuple[Head, np.ndarray, Json]:
    """A head, its logits and its findings. An adapted head's logits are those of `rows` alone."""
    if isinstance(old, TapHead):
        return *adapt_tap_head(old, table, rows), {}
    if old:
        return *adapt_readout(old, table.examples(rows), dataset.embedding), {}
    if tapped:
        head = fit_tap_head(table, rows)
        return head, tap_logits(head, table, np.arange(len(table.places))), {}
    most = _MOST_STATE_VALUES // dataset.embedding.rows.shape[1]
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:most])
    readout, findings = fit_readout(table.examples(rows), dataset.embedding, dataset.states.candidates)
    readout.features = READ_FEATURES[table.purpose]
    return readout, readout.logits(table.inputs(dataset.embedding, readout.rows)), findings
