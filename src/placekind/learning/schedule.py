"""How long and how fast a network learns."""

import math
from dataclasses import dataclass

WARM_UP, MAX_RATE_FACTOR = 0.1, 10


@dataclass(frozen=True)
class Schedule:
    epochs: float
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.0
    min_steps: int = 0  # A small table gets more epochs, to make up this many.
    max_grad_norm: float | None = None
    # If the rate was chosen for a run of this many steps, a shorter run gets a higher one.
    rate_steps: int = 0

    def steps(self, rows: int) -> int:
        steps = math.ceil(self.epochs * math.ceil(rows / self.batch_size))
        return max(steps, self.min_steps) if rows else 0

    def rate(self, step: int, steps: int) -> float:
        """Give the learning rate at a step: a warm-up, and then a linear decay."""
        peak = self.learning_rate * min(max(self.rate_steps / steps, 1), MAX_RATE_FACTOR)
        pace = min((step + 1) / (WARM_UP * steps), 1.0, (steps - step) / ((1 - WARM_UP) * steps))
        return peak * pace
