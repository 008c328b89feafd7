"""Finding the factor that turns scores of an unknown scale into log odds (temperature scaling).

Cross-entropy trains scores to be log odds, as a wave's are. A hinge loss leaves them in any unit.
"""

import numpy as np

from kgc.models.graph.graph import Graph
from kgc.models.scoring.ranking import affordable, contests
from kgc.models.scoring.scorer import Scorer

# The standard deviations that a query's scaled scores may have. The upper end matters for learned
# facts, which grow ever likelier with the factor if they all rank first.
SPREADS = np.geomspace(0.125, 8, 25)
# Facts are ranked for about so many scores, within these numbers of facts.
SCORES, FEWEST_FACTS, MOST_FACTS = 10**6, 100, 1000
# Fewer validation facts than this say less than the training facts do.
FEWEST_VALIDATING = 20
# Scores may be so many times smaller or larger than log odds.
LARGEST_SCALE = 1e8


def log_odds_scale(scorer: Scorer, graph: Graph) -> float:
    """Find the factor under which a softmax gives the held-out facts the highest likelihood.

    Scores that overflow give NaN, and scores that are all equal give 1.
    """
    pool = graph.valid if len(graph.valid) >= FEWEST_VALIDATING else graph.train
    facts = affordable(pool, graph, SCORES, FEWEST_FACTS, MOST_FACTS)
    sample = facts[: scorer.batch_size]
    with np.errstate(all="ignore"):
        spread = scorer.answers(sample[:, 0], sample[:, 1]).std(axis=1, dtype=float).mean()
    if not np.isfinite(spread):
        return np.nan
    if not spread:
        return 1.0
    losses = np.zeros(len(SPREADS))
    for _, rivals, row, truth in contests(scorer, facts, graph.known_answers):
        # The first column is the answer itself.
        gaps = np.column_stack([truth, rivals[row]]) - truth[:, None]
        gaps /= np.float32(spread)
        best = gaps.max(axis=1, keepdims=True)
        gaps -= best
        for k, factor in enumerate(SPREADS.tolist()):
            losses[k] += (factor * best[:, 0] + np.log(np.exp(factor * gaps).sum(axis=1))).sum()
    # Of factors that are equally good, the largest leaves the most to these scores.
    return float(SPREADS[::-1][losses[::-1].argmin()] / spread)
