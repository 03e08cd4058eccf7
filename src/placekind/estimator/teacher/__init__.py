"""Learning from a language model: asking it, choosing what to ask, and weighing its answers."""
