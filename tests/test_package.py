import inspect
import pydoc
import re
import subprocess
import sys

import polars as pl
import pytest

import polars_mleval as ml
from tests.support import ROOT

LAYERS = [
    "docstrings",
    "kernels",
    "inputs",
    "inference",
    "engine",
    "metrics",
    "queries",
    "render",
    "reports",
    "splitting",
    "formula",
    "linear",
    "validation",
]


def run(*arguments):
    ran = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def test_importing_loads_nothing_heavy():
    loaded = run("-c", "import sys, polars_mleval; print(*sys.modules)").split()
    assert not {"numpy", "scipy", "statsmodels", "pandas", "great_tables", "matplotlib"} & set(
        loaded
    )


def test_without_scikit_learn_and_dask():
    printed = run(
        "-c",
        """
import sys
sys.modules["sklearn"] = sys.modules["distributed"] = None
import polars_mleval as ml
pima = ml.datasets.pima().drop("split")
names = ["logistic", "lda", "naive_bayes"]
pima.mleval.cross_validate("diabetes ~ .", names, positive="pos").to_html()
pima.mleval.fit("age ~ mass", "linear")
try:
    pima.mleval.fit("age ~ mass", "forest")
except ml.MlevalError as error:
    print(error)
""",
    )
    assert "pip install scikit-learn" in printed


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    source = "".join(
        path.read_text("utf-8") for path in (ROOT / "polars_mleval" / layer).rglob("*.py")
    )
    assert set(re.findall(r"from polars_mleval\.(\w+)", source)) <= set(
        LAYERS[: LAYERS.index(layer) + 1]
    )


def test_every_function_of_a_frame_is_on_the_namespace():
    functions = [name for name in ml.__all__ if inspect.isfunction(getattr(ml, name))]
    of_frames = [
        name for name in functions if "frame" in inspect.signature(getattr(ml, name)).parameters
    ]
    assert dir(pl.DataFrame().mleval) == dir(pl.LazyFrame().mleval) == sorted(of_frames)
    assert all(getattr(ml, name).__doc__ for name in functions)


def public_callables():
    for name in ml.__all__:
        own = getattr(ml, name)
        if inspect.isfunction(own):
            yield name, own
        elif inspect.isclass(own) and name not in ("Metric", "MlevalError", "Partitioned"):
            for method, function in inspect.getmembers(own, inspect.isfunction):
                if not method.startswith("_"):
                    yield f"{name}.{method}", function
    for name, function in inspect.getmembers(ml.datasets, inspect.isfunction):
        if function.__module__ == ml.datasets.__name__ and not name.startswith("_"):
            yield f"datasets.{name}", function


@pytest.mark.parametrize(
    ("name", "function"),
    list(public_callables()),
    ids=lambda name: f"{name:.40}" if isinstance(name, str) else "",
)
def test_help_describes_each_parameter_the_result_and_an_example(name, function):
    text = inspect.getdoc(function) or ""
    described = re.findall(r"^([*\w, ]+?)(?: : .*)?\n    ", text, re.MULTILINE)
    names = {own.strip("* ") for entry in described for own in entry.split(",")}
    assert set(inspect.signature(function).parameters) - {"self"} <= names
    assert "Returns\n" in text
    assert ">>> " in text
    assert "Shared; see" not in text


def test_help_shows_the_signature_and_the_docstring():
    shown = pydoc.plain(pydoc.render_doc(pl.DataFrame().mleval.confusion))
    assert re.search(r"confusion\(\s*truth", shown)
    assert "caret::confusionMatrix" in shown
    with pytest.raises(AttributeError, match="Did you mean 'confusion'"):
        pl.DataFrame().mleval.confussion()


def test_a_typed_script_passes_mypy(tmp_path):
    assert "Success" in run(
        "-m",
        "mypy",
        "--cache-dir",
        str(tmp_path),
        "--follow-imports",
        "silent",
        "tests/typed_script.py",
    )
