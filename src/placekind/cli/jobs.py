"""The commands that places and posts share. They import late, to keep --help quick."""

import json
from dataclasses import is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, Typer

from placekind.cli.options import (
    ADVANCED,
    EvaluationOptions,
    Method,
    ModelFolder,
    ModelOptions,
    OutFile,
    OutFolder,
    Seed,
    TableOptions,
    TeacherOptions,
    TrainingOptions,
    command,
    given,
    option,
)
from placekind.errors import PlacekindError
from placekind.progress import log

if TYPE_CHECKING:
    from placekind.estimator.classifier import Classifier
    from placekind.tables.rows import Source


def add_jobs(app: Typer, kind: str, *groups: type, without: tuple[str, ...] = ()) -> None:
    def new(method: str | None, seed: int, *options: object) -> "Classifier":
        from placekind.storage import classifier_class

        named: dict[str, Any] = {"method": method} if method else {}
        return classifier_class(kind)(seed=seed, **named, **given(*options))

    @command(app, *groups, without=["split_column"])
    def annotate(
        table: TableOptions,
        output: OutFile,
        training: TrainingOptions,
        options: ModelOptions,
        teacher: TeacherOptions,
        model: ModelFolder = None,
        method: Method = None,
        explain: Annotated[bool, Option("--explain", help="Add each answer's reasons.")] = False,
        fill: Annotated[
            bool, Option("--fill", help="Write the unflagged answers into the label column.")
        ] = False,
        ray: Annotated[
            str | None,
            option("ADDRESS|local", "Run --model on Ray, from Parquet into a folder.", ADVANCED),
        ] = None,
        seed: Seed = 0,
    ) -> None:
        """Fill in missing categories, from the labelled rows, a trained model, or no labels."""
        source = _source(table, training, options, model)
        if model and teacher.llm:
            raise PlacekindError(
                "--llm teaches a new model. Leave out --model, or give --llm to `train`."
            )
        if ray and not model:
            raise PlacekindError("Ray runs a trained model. Train one, and give it with --model.")
        from placekind.bulk.annotate import annotate_source, fill_in
        from placekind.estimator.additions import Additions

        additions = Additions(explain, fill)
        if model:
            _refuse_with_model(method, training)
            summary = annotate_source(kind, model, given(options), source, output, ray, additions)
        else:
            summary = fill_in(
                new(method, seed, training, options, teacher), source, output, additions
            )
        log.info(f"Wrote {output}\n{summary}")

    @command(app, *groups)
    def train(
        table: TableOptions,
        output: OutFolder,
        training: TrainingOptions,
        options: ModelOptions,
        teacher: TeacherOptions,
        method: Method = None,
        seed: Seed = 0,
    ) -> None:
        """Learn from the labels and save a model. Rows whose split is "test" are left out."""
        from placekind.estimator.teacher.rounds import teach
        from placekind.evaluation.splits import marked_for_test
        from placekind.learning.model_folder import check_replaceable
        from placekind.storage import save_model

        check_replaceable(output, kind)
        model = new(method, seed, training, options, teacher).model
        rows = model.read(table.source().open(), table.columns, to_learn=True)
        if (test := marked_for_test(rows)).any():
            log.warning(f"Leaving out the {test.sum():,} rows whose split is 'test'.")
        save_model(model := teach(model, rows.filter(~test)), output)
        log.info(f"Wrote {output}\n{model.teacher_summary or ''}".strip())

    @command(app, *groups, without=["split_column", "categories", "precision"])
    def audit(
        table: TableOptions,
        output: OutFile,
        training: TrainingOptions,
        options: ModelOptions,
        method: Method = None,
        seed: Seed = 0,
    ) -> None:
        """Rank the labelled rows by how likely their label is wrong. No label is changed."""
        from placekind.tables.files import check_format, write_table

        classifier, source = new(method, seed, training, options), _source(table, options)
        source.check_output(output)
        check_format(output)
        ranked = classifier.audit(source.writing_to(output).open(), source.columns)
        write_table(ranked, output, source.columns, source.options)
        log.info(f"Wrote {output}\n{classifier.summary}")

    @command(app, *groups, without=["split_column", "precision"])
    def count(
        table: TableOptions,
        output: OutFile,
        training: TrainingOptions,
        options: ModelOptions,
        by: Annotated[
            str | None,
            option(
                "HEADER|FILE|PERIOD", "A column, a map of polygons, or month, week, day or hour."
            ),
        ] = None,
        report: Annotated[Path | None, option("FILE.html", "Draw the counts, and a map.")] = None,
        model: ModelFolder = None,
        method: Method = None,
        seed: Seed = 0,
    ) -> None:
        """Count each category. A random sample of labels corrects it, and gives error bars."""
        from placekind.estimator.counts import Counts
        from placekind.evaluation.reports import write_count_report
        from placekind.storage import classifier_class
        from placekind.tables.files import NEED_GEOMETRY, check_format, write_table

        source = _source(table, training, options, model, by, by and by.rpartition(":")[0])
        source.check_outputs(output, report)
        check_format(output)
        if model:
            _refuse_with_model(method, training)
            classifier = classifier_class(kind).load(model, **given(options))
        else:
            classifier = new(method, seed, training, options)
        counts = classifier.count(source.open(), source.columns, by=by)
        assert isinstance(classifier.summary, Counts)
        is_map = classifier.summary.polygons and output.suffix.lower() in NEED_GEOMETRY
        write_table(classifier.summary.to_map() if is_map else counts, output)
        if report:
            write_count_report(classifier.summary, report, source.file.name)
        log.info(f"Wrote {output}\n{classifier.summary}")

    @command(app, *groups, without=without)
    def evaluate(
        table: TableOptions,
        how: EvaluationOptions,
        training: TrainingOptions,
        options: ModelOptions,
        methods: Annotated[
            list[str] | None,
            Option(
                "--method", metavar="NAME", help="One to test. Repeat, or list a,b,c, to compare."
            ),
        ] = None,
        model: ModelFolder = None,
        json_file: Annotated[
            Path | None, Option("--json", metavar="FILE", help="Write every figure as JSON.")
        ] = None,
        report: Annotated[
            Path | None, option("FILE.html", "Write a page of tables, curves and errors.")
        ] = None,
        report_photos: Annotated[
            Path | None, option("DIR", "The report shows photos within it.  [default: the table's]")
        ] = None,
        per_category: Annotated[
            bool, Option("--per-category", help="Also show each category's figures.")
        ] = False,
        seed: Seed = 0,
    ) -> None:
        """Measure methods, or a trained model, on labelled rows that they did not learn from."""
        from placekind.evaluation.evaluate import evaluate
        from placekind.evaluation.figures import show_evaluation
        from placekind.evaluation.reports import write_report
        from placekind.outputs import atomic
        from placekind.storage import classifier_class

        source = _source(table, training, options, model)
        source.check_outputs(json_file, report)
        classifiers = [classifier_class(kind).load(model, **given(options))] if model else []
        names = (name.strip() for listed in methods or [] for name in listed.split(","))
        for name in dict.fromkeys(filter(None, names)) or ([] if model else [""]):
            classifiers.append(new(name, seed, training, options))
            if "photos" in given(options):  # They are read once, for all the methods.
                vars(options)["photos"] = vars(classifiers[-1].model)["photos"]
        evaluation = evaluate(classifiers, source.open(), source.columns, seed=seed, **given(how))
        if report:
            write_report(evaluation, report, report_photos)
        if json_file:
            with atomic(json_file) as draft:
                text = json.dumps(evaluation.to_dict(), indent=2, ensure_ascii=False)
                draft.write_text(text + "\n", encoding="utf-8")
        show_evaluation(evaluation, per_category)


def _refuse_with_model(method: str | None, training: TrainingOptions) -> None:
    if name := "method" if method else next(iter(given(training)), None):
        raise PlacekindError(
            f"A trained model has its own {name.replace('_', ' ')}. With --model, leave out "
            f"--{name.replace('_', '-')}."
        )


def _source(table: TableOptions, *others: object) -> "Source":
    """Whatever else names a file or a folder is an input too."""
    values = (
        value
        for other in others
        for value in (vars(other).values() if is_dataclass(other) else [other])
    )
    return table.source(*(value for value in values if isinstance(value, str | Path)))
