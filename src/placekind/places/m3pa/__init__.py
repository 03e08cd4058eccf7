"""M3PA: "Exploring Urban Semantics" (Zhang et al., IJCAI 2024).

| The paper | Module |
|---|---|
| Section 3.2, the image encoder, Eq. 1-2 | `image_encoder` |
| Section 3.2, geo attention, Eq. 3-5 | `visual_view` |
| Section 3.3, GeoBERT and its pretraining | `geobert`, `textual_view` |
| Section 3.4, the fusions and the classifier, Eq. 9 | `fusions` |
"""
