import ast
import re
import subprocess
import sys
from pathlib import Path

import placekind

LAYERS = [
    {"cli"},
    {"web"},
    {"legacy"},
    {"evaluation", "review", "bulk"},
    {"places", "posts"},
    {"knowledge", "estimator"},
    {"learning"},
    {"encoders"},
    {"tables"},
    {"geo"},
    {"kernels"},
]


def test_imports_point_down_the_layers():
    depth = {name: number for number, layer in enumerate(LAYERS) for name in layer}
    root = Path(placekind.__file__).parent
    crossings = {
        (path.relative_to(root).parts[0], node.module.split(".")[1])
        for path in root.glob("*/**/*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("placekind.")
    }
    between = {(a, b) for a, b in crossings if a != b and b in depth}
    assert between
    assert [(a, b) for a, b in between if depth[a] >= depth[b]] == []


def test_only_the_loader_imports_the_earlier_formats():
    root = Path(placekind.__file__).parent
    paths = (path for path in root.rglob("*.py") if "placekind.legacy" in path.read_text("utf-8"))
    assert {path.relative_to(root).parts[0] for path in paths} == {"legacy", "storage.py"}


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "placekind", "places", "annotate", "-h"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"torch", "numpy", "polars", "pyarrow", "numba", "rich"}


def test_a_short_table_is_annotated_without_what_only_other_commands_need(tmp_path):
    (tmp_path / "in.csv").write_text("name,lon,lat\nCorner Bakery,24.9,60.2\n")
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "placekind",
        "places",
        "annotate",
        "in.csv",
    ]
    run = subprocess.run([*command, "-o", "-"], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, "shop=bakery" in run.stdout) == (0, True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert not imported & {"rich", "jinja2", "pydantic", "fastapi", "ray", "placekind.review"}


def test_fast_learns_and_predicts_without_pytorch(helsinki, tmp_path):
    script = (
        "import sys, placekind\n"
        "placekind.PlaceClassifier().fit(sys.argv[1]).save('model')\n"
        "placekind.annotate_file('model', sys.argv[1], 'out.csv')\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, helsinki], cwd=tmp_path, check=True)


def test_every_public_name_can_be_imported():
    assert all(callable(getattr(placekind, name)) for name in placekind.__all__)


def test_learning_works_on_arrays_alone():
    sources = (Path(placekind.__file__).parent / "learning").glob("*.py")
    assert not [
        path.name for path in sources if re.search("polars|placekind.tables", path.read_text())
    ]


def test_the_docs_links_lead_somewhere():
    root, checked = Path(__file__).parents[1], 0
    for page in [*root.glob("*.md"), *root.glob("docs/*.md"), *root.glob("examples/*.md")]:
        for name, anchor in re.findall(
            r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
        ):
            target, checked = page.parent / name if name else page, checked + 1
            assert target.exists(), (page.name, name)
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
                slugs = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in slugs, (page.name, name, anchor)
    assert checked > 30
