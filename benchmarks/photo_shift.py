"""Measure what it does to M3PA that a training place's own label is in its photos' KL target.

In each fold, this compares two accuracies of the visual view alone, on places that have a photo:
on training places that the last stage held out, whose labels the ResNet has seen, and on test
places, whose labels nothing has seen. With a frozen ResNet, any gap is chance.
"""

import argparse

import numpy as np
from measure import print_table

import placekind
from placekind.evaluation.splits import make_splits

# The group of a place with a photo, among labelled places.
USUAL = 0b11


def accuracies(model: placekind.PlaceClassifier, rows, tests) -> dict[str, str]:
    on_training, on_test = [], []
    for test in tests:
        fitted = model.fit(rows.filter(~test))
        held_out = fitted.model.calibration
        on_training += held_out.correct[held_out.groups == USUAL].tolist()
        tested = fitted.annotate(rows.filter(test))
        right = tested["predicted_category"] == tested["category"]
        on_test += right.filter(tested["photos_used"] > 0).to_list()
    return {
        "Held-out training places": f"{100 * np.mean(on_training):.1f}",
        "Test places": f"{100 * np.mean(on_test):.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("places")
    parser.add_argument("photos")
    arguments = parser.parse_args()
    rows = placekind.read_places(arguments.places)
    tests, figures = make_splits(rows, "random", 5, 0).tests, {}
    for name, epochs in {"Fine-tuned": 2.0, "Frozen": 0.0}.items():
        model = placekind.PlaceClassifier(
            "m3pa-no-text", photos=arguments.photos, pretrain_epochs=epochs
        )
        figures[name] = accuracies(model, rows, tests)
    print_table("Accuracy, %", figures)


if __name__ == "__main__":
    main()
