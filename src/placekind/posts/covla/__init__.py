"""CoVLA: "Dynamic Cross-Modal Alignment for Robust Semantic Location Prediction".

| The paper | Module |
|---|---|
| The Contextual Alignment Module, Eq. 2-5, and stage one | `alignment` |
| The context graph | `graph` |
| The Cross-modal Fusion Module, Eq. 6-7 | `fusion` |
| The whole, its head and its loss, Eq. 8-11 | `network` |
"""
