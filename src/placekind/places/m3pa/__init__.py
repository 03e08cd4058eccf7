"""M3PA, the model of "Exploring Urban Semantics" (Zhang et al., IJCAI 2024)."""
