"""The commands that places and posts share."""

import json

import placekind
from placekind.cli import options
from placekind.cli.command import PLACES, POSTS, Arguments, command, wrote
from placekind.cli.options import MODEL, OUTPUT, PREDICTING, SEED, TEACHING, TRAINING, Option
from placekind.errors import PlacekindError
from placekind.outputs import atomic
from placekind.progress import log

SHARED = [options.TABLE, *TRAINING, *PREDICTING, *options.READING, SEED]
SHARED += options.COLUMNS.values()


@command(
    [PLACES, POSTS],
    OUTPUT,
    MODEL,
    *SHARED,
    *TEACHING,
    Option("--explain", "Add each answer's reasons."),
    Option("--fill", "Write the unflagged answers into the label column."),
    Option(
        "--ray ADDRESS|local", "Run --model on Ray, from Parquet to a folder.", options.ADVANCED
    ),
    without=["split_column"],
)
def annotate(args: Arguments) -> None:
    """Fill in missing categories, from the labelled rows, a trained model, or no labels."""
    from placekind.bulk.annotate import annotate_source
    from placekind.estimator.additions import Additions

    if args.ray and not args.model:
        raise PlacekindError("Ray runs a trained model. Train one, and give it with --model.")
    make, additions = args.classifier_maker(), Additions(args.explain, args.fill)
    wrote(args.output, annotate_source(make, args.source(), args.output, additions, args.ray))


@command([PLACES, POSTS], options.FOLDER, *SHARED, *TEACHING)
def train(args: Arguments) -> None:
    """Learn from the labels and save a model. Rows whose split is "test" are left out."""
    from placekind.estimator.teacher.rounds import teach
    from placekind.evaluation.splits import marked_for_test
    from placekind.learning.model_folder import check_replaceable
    from placekind.storage import save_model

    check_replaceable(args.output, args.kind)
    model, source = args.classifier_maker()().model, args.source()
    rows = model.read(source.open(), source.columns, to_learn=True)
    if (test := marked_for_test(rows)).any():
        log.warning(f"Leaving out the {test.sum():,} rows whose split is 'test'.")
    save_model(model := teach(model, rows.filter(~test)), args.output)
    wrote(args.output, model.teacher_summary)


@command([PLACES, POSTS], OUTPUT, *SHARED, without=["split_column", "categories", "precision"])
def audit(args: Arguments) -> None:
    """Rank the labelled rows by how likely their label is wrong. No label is changed."""
    source, classifier = args.checked_source(), args.classifier_maker()()
    ranked = classifier.audit(source.writing_to(args.output).open(), source.columns)
    placekind.write_table(ranked, args.output, source.columns, source.options)
    wrote(args.output, classifier.summary)


@command(
    [PLACES, POSTS],
    OUTPUT,
    Option("--by HEADER|FILE|PERIOD", "A column, a map of polygons, or month, week, day or hour."),
    Option("--report FILE.html", "Draw the counts, and a map."),
    MODEL,
    *SHARED,
    without=["split_column", "precision"],
)
def count(args: Arguments) -> None:
    """Count each category. A random sample of labels corrects it, and gives error bars."""
    from placekind.estimator.counts import Counts
    from placekind.tables.files import NEED_GEOMETRY

    source, classifier = args.checked_source(), args.classifier_maker()()
    table, counts = classifier.count(source.open(), source.columns, by=args.by), classifier.summary
    assert isinstance(counts, Counts)
    is_map = counts.polygons and args.output.suffix.lower() in NEED_GEOMETRY
    placekind.write_table(counts.to_map() if is_map else table, args.output)
    if args.report:
        placekind.write_count_report(counts, args.report, source.file.name)
    wrote(args.output, counts)


TESTING = [
    Option("--split HOW", "column, random, area, ordered, or auto: the split column, if any."),
    Option("--folds N", "Cross-validate over this many folds."),
    Option("--runs N", "Average this many runs, with different seeds."),
]


@command(
    [PLACES, POSTS],
    *TESTING,
    *SHARED,
    Option("--method NAME", "One to test. Repeat, or list a,b,c, to compare.", multiple=True),
    MODEL,
    Option("--study NAME", "noise, size, neighbours or similar-photos. Repeatable.", multiple=True),
    Option("--per-category", "Also show each category's figures."),
    Option("--json FILE", "Write every figure as JSON."),
    Option("--report FILE.html", "Write a page of tables, curves and errors."),
    Option("--report-photos DIR", "Show photos from here.  [default: the table's]", kind="posts"),
)
def evaluate(args: Arguments) -> None:
    """Measure methods, or a trained model, on labelled rows that they did not learn from."""
    from placekind.evaluation.figures import show_evaluation
    from placekind.storage import classifier_class

    source, make, classifiers = args.checked_source(), classifier_class(args.kind), []
    if args.model:
        classifiers.append(make.load(args.model, **args.given(*PREDICTING)))
    names = filter(None, map(str.strip, ",".join(args.method).split(",")))
    settings = args.given(*TRAINING, *PREDICTING, SEED)
    del settings["method"]
    for name in dict.fromkeys(names) or ([] if args.model else [""]):
        classifiers.append(make(name, **settings) if name else make(**settings))
        if "photos" in settings:  # They are read once, for all the methods.
            settings["photos"] = vars(classifiers[-1].model)["photos"]
    evaluation = placekind.evaluate(
        classifiers, source.open(), source.columns, studies=args.study, **args.given(*TESTING, SEED)
    )
    if args.report:
        placekind.write_report(evaluation, args.report, vars(args).get("report_photos"))
    if args.json:
        with atomic(args.json) as draft:
            text = json.dumps(evaluation.to_dict(), indent=2, ensure_ascii=False)
            draft.write_text(text + "\n", encoding="utf-8")
    show_evaluation(evaluation, args.per_category)
