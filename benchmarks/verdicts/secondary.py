"""The share of false verdicts among the secondary cells of a large table, and how many true gaps are settled.

python -m benchmarks.verdicts.secondary
"""

import numpy as np

from benchmarks.verdicts.procedures import measured
from benchmarks.verdicts.worlds import Simulation
from evalcore.analysis.decisions import decide

TASKS = 9
EXAMPLES = 1500
TRIALS = 200
GAINS: dict[str, list[float]] = {
    "no true gap": [0.0] * 11,
    "three of 11 better": [0.0] * 8 + [4.0] * 3,
    "gaps of 0 to 10": list(range(11)),
}


def main() -> None:
    world = Simulation(EXAMPLES, 0.35)
    random = np.random.default_rng(0)
    for seeds in (3, 5):
        for name, gains in GAINS.items():
            is_better = np.repeat(np.array(gains) > 0, TASKS)
            rates = np.zeros(3)
            for _ in range(TRIALS):
                baseline, *others = world.runs(random, [0, *gains], TASKS, seeds)
                cells = [(own[task], baseline[task]) for own in others for task in range(TASKS)]
                family = [measured(a, b, seeds, EXAMPLES) for a, b in cells]
                now, by_holm = (np.array([d.outcome for d in decide(family, None, holm)]) for holm in (False, True))
                settled = (now != "not settled").sum()
                true = (now[is_better] == "better").sum()
                power = np.array([true, (by_holm[is_better] == "better").sum()]) / max(is_better.sum(), 1)
                rates += np.r_[(settled - true) / max(settled, 1), power] * 100 / TRIALS
            print(f"{seeds} seeds, {name}: {rates[0]:.1f}% false, {rates[1]:.0f}% found ({rates[2]:.0f}% by Holm)")


if __name__ == "__main__":
    main()
