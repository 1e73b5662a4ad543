"""Properties of generated code that comparing results does not show."""

import gc
import importlib.util
import re
import sys
import textwrap

import numpy as np
import pytest
import tensorflow as tf

from execution import differ, plain
from graphsafe import rules
from support import FAULTY, ROOT, fixed, fixtures


def loaded(tmp_path, text):
    """AutoGraph needs a source file."""
    path = tmp_path / f"program_{abs(hash(text))}.py"
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)


def after(name):
    return (ROOT / "fixtures" / name / "after.py").read_text()


def test_no_fix_hides_in_an_escape():
    escapes = re.compile(r"py_function|numpy_function|run_eagerly|functions_eagerly")
    for fixture in (each for each in fixtures() if each.is_fixed):
        before, after = (len(escapes.findall(fixture.text(n))) for n in ("before.py", "after.py"))
        assert after <= before, str(fixture)


@pytest.mark.parametrize(
    "case", ["example", "two-loops-are-flat", "differences", "filter-with-enumerate"]
)
def test_vectorized_code_has_no_loop(case):
    assert not re.search(r"map_fn|vectorized_map|\bfor\b", after(f"tensor-comprehension/{case}"))


def test_static_shapes_are_kept(tmp_path):
    centre = loaded(tmp_path, after("tensor-comprehension/two-loops-are-flat"))["centre"]
    assert centre.get_concrete_function().output_shapes.as_list() == [None, 4]
    masked = loaded(tmp_path, after("tensor-lookup/set-from-dataframe"))["main"]()
    assert masked.element_spec == tf.TensorSpec([], tf.int64)


def test_table_is_built_outside_the_graph_and_freed_after_an_eager_call(tmp_path):
    is_wanted = loaded(tmp_path, fixed({"a.py": FAULTY})["a.py"])["is_wanted"]
    graph = tf.function(is_wanted).get_concrete_function(tf.TensorSpec([], tf.int64)).graph
    assert {op.type for op in graph.get_operations() if "Table" in op.type} == {"LookupTableFindV2"}

    def tables():
        gc.collect()
        return [held for held in gc.get_objects() if type(held).__name__ == "StaticHashTable"]

    count = len(tables())
    assert [bool(is_wanted(tf.constant(n))) for n in range(4)] == [False, True, False, True]
    assert len(tables()) == count


def test_lookup_in_exported_code_can_be_saved(tmp_path):
    text = textwrap.dedent("""\
        import tensorflow as tf
        IDS = {4: 1, 9: 2}
        class Encoder(tf.Module):
            @tf.function(input_signature=[tf.TensorSpec([], tf.int64)])
            def __call__(self, key):
                return IDS.get(int(key), 0)
        def save(path):
            tf.saved_model.save(Encoder(), path)
    """)
    loaded(tmp_path, fixed({"a.py": text})["a.py"])["save"](str(tmp_path / "saved"))
    encoder = tf.saved_model.load(str(tmp_path / "saved"))
    assert [int(encoder(tf.constant(key, tf.int64))) for key in (9, 5)] == [2, 0]


def test_print_shows_the_value_on_every_call(tmp_path, capfd):
    main = loaded(tmp_path, after("tensor-print/example"))["main"]
    main()
    main()
    assert capfd.readouterr().out == "loss: 1.5\n" * 2


def test_the_rules_page_reads_serialized_datasets_back(tmp_path):
    dataset = tf.data.Dataset.from_tensor_slices(({"b": np.eye(2), "a": [1, 2]}, ["x", "y"]))
    recipe = re.search(
        r"(?s)    leaves =.*?\n\n(?=\S)", textwrap.dedent(rules.load("dataset-as-bytes").__doc__)
    )[0]
    readers = loaded(
        tmp_path,
        "import tensorflow as tf\ndef readers(spec):\n"
        + recipe
        + "    return from_bytes_list, from_file\n",
    )["readers"]
    from_bytes_list, from_file = readers(dataset.element_spec)
    save = loaded(tmp_path, after("dataset-as-bytes/example"))["save"]
    save(dataset, str(tmp_path / "data"))
    feature = loaded(tmp_path, after("dataset-as-bytes/windows-at-top-level"))["_bytes_feature"](
        dataset
    )
    for restored in (from_file(str(tmp_path / "data")), from_bytes_list(feature.bytes_list.value)):
        assert restored.element_spec == dataset.element_spec
        assert not differ(plain(dataset), plain(restored))


def test_crash_fix_is_unsafe_while_a_silent_fault_needs_an_unsafe_one():
    files = {
        "a.py": "import random\nimport tensorflow as tf\n@tf.function\ndef f(x):\n    y = x * random.random()\n    return max(y, 0.0)\nf(tf.constant(1.0))\n"
    }
    assert fixed(files) == files
    assert re.search(r"(?s)tf.random.uniform.*tf.maximum", fixed(files, unsafe=True)["a.py"])


def test_quotes_comments_and_taken_names_are_respected():
    text = textwrap.dedent("""\
        from tensorflow import data
        _contains = tf = 'taken'
        def clean(word):
            return (word
                # no stray stops
                .replace('.', '') in {'a'})
        data.Dataset.from_tensor_slices(['a']).map(clean)
    """)
    result = fixed({"a.py": text})["a.py"]
    assert result.startswith("import tensorflow\n")
    assert "_tf_contains({'a'}, tensorflow.strings.regex_replace(word, r'\\.', ''))" in result
    assert "    # no stray stops\n    return" in result
