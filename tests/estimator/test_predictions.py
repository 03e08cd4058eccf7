import pytest

from placekind.estimator.predictions import added_names

USUAL = ["predicted_category", "confidence", "needs_review", "alternatives"]
AUDIT = [*USUAL, "suspicion", "evidence"]


@pytest.mark.parametrize(
    ("headers", "renamed"),
    [
        (["name", *AUDIT], {}),
        (["evidence"], {"evidence": "placekind_evidence"}),
        (["evidence", *USUAL], {"evidence": "placekind_evidence"}),
        ([*USUAL, "evidence"], {"evidence": "placekind_evidence"}),
        (["evidence", *AUDIT[:5], "placekind_evidence"], {"evidence": "placekind_evidence"}),
        (
            ["suspicion", "evidence", *USUAL],
            {"suspicion": "placekind_suspicion", "evidence": "placekind_evidence"},
        ),
        (["placekind_confidence"], {}),
        (["confidence", "placekind_confidence"], {"confidence": "placekind_placekind_confidence"}),
    ],
)
def test_only_an_earlier_runs_columns_are_replaced(headers, renamed):
    assert added_names(headers, AUDIT) == {name: name for name in AUDIT} | renamed
