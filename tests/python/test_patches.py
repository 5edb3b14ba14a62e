"""The patches to TensorFlow's and Keras's Python, which are applied in groups."""

import gc
import importlib
import inspect
import sys
import types
import weakref

import keras
import pytest
from _tfcl_hook import after_import
from support import normal, run_python
from tfcl import _patches, _startup


def test_every_patch_is_applied():
    program = """
        import importlib.util, inspect, pkgutil
        import keras
        from tfcl import _patches

        legacy = importlib.util.find_spec("tf_keras") and importlib.import_module("tf_keras")
        for part in pkgutil.iter_modules(_patches.__path__):
            groups = importlib.import_module(f"tfcl._patches.{part.name}").GROUPS
            for name, group in groups.items():
                if name.startswith("tf-keras") and not legacy:
                    assert _patches.states()[name].startswith("waiting for tf_keras.")
                    continue
                assert _patches.states()[name] == "applied", name
                for module, wrappers in group.items():
                    for path, wrapper in wrappers.items():
                        found = getattr(*_patches.resolve(importlib.import_module(module), path))
                        if isinstance(found, property):
                            assert found is wrapper or found.fget.func is wrapper, path
                            continue
                        while inspect.getclosurevars(found).nonlocals["wrapper"] is not wrapper:
                            found = found.__wrapped__
    """
    assert run_python(program, TFCL_DEVICE_TYPE="GPU") == ("", [])


@pytest.fixture
def states(monkeypatch):
    monkeypatch.setattr(_patches, "_states", {})
    return _patches.states


def plus_one(original):
    return original() + 1


@pytest.mark.parametrize(
    "broken",
    [
        {"absent": plus_one},
        {"Absent.method": plus_one},
        {"number": plus_one},
        {"Class.never_set": property()},
        {"Frozen.upper": plus_one},
    ],
    ids=lambda broken: next(iter(broken)),
)
def test_a_failing_group_changes_nothing_and_leaves_the_others(broken, states, monkeypatch, capsys):
    module = types.SimpleNamespace(a=lambda: 1, b=lambda: 1, number=3, Frozen=str)
    module.Class = inspect.Parameter
    patches = types.SimpleNamespace(
        GROUPS={"bad": {"target": {"a": plus_one} | broken}, "good": {"target": {"b": plus_one}}}
    )
    monkeypatch.setitem(sys.modules, "target", module)
    monkeypatch.setitem(sys.modules, "tfcl._patches.sample", patches)
    _startup.apply_patches("missing", after_import)
    _startup.apply_patches("sample", after_import)
    assert (module.a(), module.b()) == (1, 2)
    assert [state.split(":")[0] for state in states().values()] == ["failed", "failed", "applied"]
    warnings = capsys.readouterr().err.splitlines()
    assert [line.split('"')[1] for line in warnings] == ["missing", "bad"]


def test_a_deferred_group_cannot_break_the_import(states, monkeypatch, tmp_path, capsys):
    (tmp_path / "imported_later.py").write_text("def present(): return 1")
    monkeypatch.syspath_prepend(tmp_path)
    _patches.apply_group("bad", {"imported_later": {"absent": plus_one}}, after_import)
    _patches.apply_group("good", {"imported_later": {"present": plus_one}}, after_import)
    assert set(states().values()) == {"waiting for imported_later"}
    assert importlib.import_module("imported_later").present() == 2
    assert "absent" in states()["bad"]
    assert capsys.readouterr().err.count("tfcl:") == 1


def test_a_trained_model_frees_its_variables():
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(2)])
    model.compile("sgd", "mse")
    model.train_on_batch(normal(4, 3), normal(4, 2))
    kernel = weakref.ref(model.weights[0].value)
    del model
    while gc.collect():
        pass
    assert kernel() is None
