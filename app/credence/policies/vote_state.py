"""What the samples of one question add up to."""

from dataclasses import dataclass, field

import numpy as np

from credence.adapter.calibration import Ballot, VoteFit

_NO_RIVAL = 0.01


@dataclass
class VoteState:
    temperature: float
    among_options: bool  # agreeing on one of a few options is easier than on a number or a name
    ballots: list[Ballot] = field(default_factory=list)
    greedy_first: bool = False
    dropped: int = 0  # samples that were cut or gave no answer, which agree with none

    def counts(self) -> np.ndarray:
        return np.bincount([ballot.cluster for ballot in self.ballots])

    def weights(self) -> np.ndarray:
        """Each cluster's summed scores."""
        return self._sums(np.array([ballot.score for ballot in self.ballots]))

    def best_of(self, cluster: int) -> int:
        """The index of the ballot whose sample speaks for the cluster."""
        members = [index for index, ballot in enumerate(self.ballots) if ballot.cluster == cluster]
        return max(members, key=lambda i: (not self.ballots[i].truncated, self.ballots[i].score))

    def evidence(self) -> np.ndarray:
        """A row for each cluster. Adapters hold a weight for each column, in this order."""
        logits = _logit(np.array([ballot.score for ballot in self.ballots]))
        counts, weights = self.counts(), self.weights()
        support, drawn = np.log(counts), np.full(len(counts), np.log(len(logits) + self.dropped))
        mean = self._sums(logits) / counts
        rivals = np.log(weights.sum() / weights)
        columns = [mean, logits.mean() - mean, support, drawn, rivals]
        columns += [
            self.among_options * support,
            self.among_options * drawn,
            (1 - self.temperature) * support,
        ]
        is_greedy = self.greedy_first * (np.arange(len(counts)) == 0)
        columns += [is_greedy, is_greedy * drawn, self.greedy_first * drawn]
        return np.column_stack(columns)

    def chances(self, fit: VoteFit) -> np.ndarray:
        """The probability that each cluster's answer is right."""
        return fit.right(self.evidence())

    def prospects(self, chances: np.ndarray) -> np.ndarray:
        """What tells whether more samples could help."""
        *_, second, first = np.sort([_NO_RIVAL, *chances])
        mean_score = self.weights().sum() / len(self.ballots)
        drawn = len(self.ballots) + self.dropped
        return np.array(
            [
                *np.log([first, 1 - first, second, mean_score, drawn]),
                drawn == 1,
                self.among_options,
                self.greedy_first,
            ]
        )

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount([ballot.cluster for ballot in self.ballots], weights=values)


def _logit(scores: np.ndarray) -> np.ndarray:
    return np.asarray(np.log(scores / (1 - scores)))
