"""What each command does, the same for places and posts."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from placekind.bulk.annotate import annotate_source
from placekind.errors import PlacekindError
from placekind.evaluation.splits import marked_for_test
from placekind.learning.classifier import Classifier
from placekind.learning.model_folder import check_replaceable
from placekind.loading import classifier_class
from placekind.outputs import atomic, check_output
from placekind.progress import log, show_progress
from placekind.tables.files import check_format, write_table
from placekind.tables.frames import Table
from placekind.tables.source import Source

# A trained model can be given the first, and has the second built in.
CHANGEABLE = (
    "precision",
    "level",
    "device",
    "backbone",
    "photo_backbone",
    "photos",
    "photo_radius",
    "photo_datum",
)
BUILT_IN = ("categories", "neighbours", "pretrain_epochs")


@dataclass(frozen=True)
class Job:
    classifier: type[Classifier]
    options: dict[str, Any]  # For the classifier.
    source: Source

    @classmethod
    def from_options(cls, kind: str, options: Mapping[str, Any]) -> Self:
        """`options` holds a command's arguments by name."""
        show_progress(not options["quiet"])
        given = {name: value for name, value in options.items() if value is not None}
        return cls(
            classifier_class(kind),
            {name: given[name] for name in ("seed", *CHANGEABLE, *BUILT_IN) if name in given},
            Source.from_options(options),
        )

    def annotate(
        self, output: Path, model: Path | None, method: str | None, ray: str | None
    ) -> None:
        if model and (method or any(name in self.options for name in BUILT_IN)):
            given = ["method"] * bool(method) + [name for name in BUILT_IN if name in self.options]
            raise PlacekindError(
                f"A trained model has its own {given[0].replace('_', ' ')}. With --model, leave "
                f"out --{given[0].replace('_', '-')}."
            )
        if ray and not model:
            raise PlacekindError("Ray runs a trained model. Train one, and give it with --model.")
        if not model:
            self._write(Classifier.fit_annotate, output, method)
            return
        kind, changes = self.classifier.kind, self._changes()
        summary = annotate_source(kind, model, changes, self.source, output, ray)
        log.info(f"Wrote {output}\n{summary}")

    def audit(self, output: Path, method: str | None) -> None:
        self._write(Classifier.audit, output, method)

    def train(self, output: Path, method: str | None) -> None:
        check_output(output, source=self.source.file, folder=True)
        check_replaceable(output)
        classifier = self._new(method)
        rows = classifier.read_labelled(self.source.open(), self.source.columns)
        test = marked_for_test(rows)
        if test.any():
            log.warning(f"Leaving out the {test.sum():,} rows whose split is 'test'.")
        classifier.fit_rows(rows.filter(~test)).save(output)
        log.info(f"Wrote {output}")

    def evaluate(
        self,
        methods: list[str],
        model: Path | None,
        split: str,
        folds: int | None,
        runs: int,
        studies: list[str],
        json_file: Path | None,
        report: Path | None,
        per_category: bool,
        report_photos: Path | None = None,
    ) -> None:
        # scikit-learn takes a second to import, and only this command needs it.
        from placekind.cli.show import show_evaluation
        from placekind.evaluation.evaluate import evaluate
        from placekind.evaluation.report import write_report

        for output in filter(None, [json_file, report]):
            self.source.check_output(output)
        classifiers = [self.classifier.load(model, **self._changes())] if model else []
        names = (name.strip() for listed in methods for name in listed.split(","))
        classifiers += [self._new(name) for name in dict.fromkeys(names) if name]
        evaluation = evaluate(
            classifiers or [self._new(None)],
            self.source.open(),
            self.source.columns,
            split=split,
            folds=folds,
            runs=runs,
            studies=studies,
            seed=self.options["seed"],
        )
        if report:
            write_report(evaluation, report, report_photos)
        if json_file:
            with atomic(json_file) as draft:
                text = json.dumps(evaluation.to_dict(), indent=2, ensure_ascii=False)
                draft.write_text(text + "\n", encoding="utf-8")
        show_evaluation(evaluation, per_category)

    def _write(self, work: Callable[..., Table], output: Path, method: str | None) -> None:
        self.source.check_output(output)
        check_format(output)
        classifier, source = self._new(method), self.source
        table = work(classifier, source.open(), source.columns)
        write_table(table, output, source.columns, source.reference)
        log.info(f"Wrote {output}\n{classifier.summary}")

    def _new(self, method: str | None) -> Classifier:
        options: dict[str, Any] = {"method": method} if method else {}
        classifier = self.classifier(**self.options, **options)
        if "photos" in self.options:  # They are read once, for all the methods of a comparison.
            self.options["photos"] = vars(classifier)["photos"]
        return classifier

    def _changes(self) -> dict[str, Any]:
        return {name: self.options.get(name) for name in CHANGEABLE}
