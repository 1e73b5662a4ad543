"""Steps in the forms that public training code has. Each is run before and after."""

import textwrap

import pytest

from execution import difference, run
from support import findings, migrated

SET_UP = """\
import numpy as np
import tensorflow as tf

X = np.arange(48.0).reshape(24, 2) / 48
Y = X.sum(1, keepdims=True)


def new_model():
    return tf.keras.Sequential([tf.keras.layers.Dense(1, kernel_initializer="ones")])

"""
LOOP = """
def main():
    model, optimizer, losses = new_model(), tf.keras.optimizers.SGD(0.1), []
    {first}
    for i in range(0, 24, 4):
        {before}
        with tf.GradientTape() as tape:
            loss = {loss}
            {after}
        weights = model.trainable_variables
        {weights}
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        losses.append(float(loss))
    return losses
"""
AGENT = """
class Agent:
    def __init__(self):
        self.model, self.optimizer = {model}, tf.keras.optimizers.SGD(0.1)
        self.last, self.seen = None, []

    def act(self, x):
        self.last = tf.constant(x, tf.float32) * 2

    def learn(self, x):
        {before}
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean({loss})
        weights = self.model.trainable_variables
        self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        self.seen.append(float(loss))
"""
DRIVER = """
def main():
    agent = Agent()
    for i in range(0, 24, 4):
        agent.act(X[i : i + 4])
        agent.learn(X[i : i + 4])
    return agent.seen


if __name__ == "__main__":
    main()
"""
ERROR = "tf.reduce_mean((model({x}) - {y}) ** 2)"
PLAIN = ERROR.format(x="X[i : i + 4]", y="Y[i : i + 4]")


def loop(loss=PLAIN, top="", **lines):
    lines = dict.fromkeys(("first", "before", "after", "weights"), "") | lines
    return {"program.py": SET_UP + textwrap.dedent(top) + LOOP.format(loss=loss, **lines)}


def agent(loss="self.model(x) ** 2", model="new_model()", before="", top=""):
    return SET_UP + textwrap.dedent(top) + AGENT.format(model=model, before=before, loss=loss)


def converted(before, safety="safe"):
    after, escapes = migrated(before, unsafe=True)
    assert [each.status for each in escapes] == ["removed"]
    assert safety in (None, escapes[0].safety)
    assert not findings(after)
    assert migrated(after, unsafe=True) == (after, ())
    expected = run(before, eager=False)
    assert not expected.error
    assert not difference(expected, run(after, eager=False))
    assert not difference(expected, run(after, eager=True))
    return "".join(after.values())


@pytest.mark.parametrize(
    ("x", "y", "lines"),
    [
        ("X[i : i + 4]", "Y[i : i + 4]", {}),
        ("X[rows]", "Y[rows]", {"before": "rows = np.array([i, -1, 3])"}),
        ("X[np.arange(24) % 24 <= i]", "Y[np.arange(24) % 24 <= i]", {}),
        ('data["x"][i : i + 4]', 'data["y"][i : i + 4]', {"first": 'data = {"x": X, "y": Y}'}),
    ],
)
def test_the_caller_picks_the_batch(x, y, lines):
    text = converted(loop(ERROR.format(x=x, y=y), **lines))
    assert "def train_step(x_batch, y_batch)" in text
    assert "tf.constant" not in text


def test_a_batch_of_data_that_is_out_of_sight_is_not_safe():
    top = "import pickle\n\nZ = pickle.loads(pickle.dumps(X))\n"
    text = converted(loop("tf.reduce_mean(model(Z[i : i + 4]))", top), "unsafe")
    assert "train_step(Z[i : i + 4])" in text


def test_rows_of_a_variable_are_picked_on_the_tape():
    files = loop(
        "tf.reduce_mean(model(table[i : i + 4]) ** 2)",
        first="table = tf.Variable(X, dtype=tf.float32)",
        weights="weights += [table]",
    )
    assert "table_batch" not in converted(files)


def test_a_function_that_picks_its_batch_keeps_that_outside_the_graph():
    function = f"""
    def step(model, optimizer, i):
        with tf.GradientTape() as tape:
            loss = {PLAIN}
        weights = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        return loss

    MODEL, OPTIMIZER = new_model(), tf.keras.optimizers.SGD(0.1)

    def main():
        return [step(MODEL, OPTIMIZER, i) for i in range(0, 24, 4)]
    """
    text = converted({"program.py": SET_UP + textwrap.dedent(function)})
    assert "X[i : i + 4], Y[i : i + 4])" in text


def test_a_tensor_that_another_method_keeps_is_passed():
    text = converted({"program.py": agent("self.model(x) * self.last") + DRIVER})
    assert "self._train_step(x, self.last)" in text


@pytest.mark.parametrize("driver", [DRIVER, DRIVER.partition("if __name__")[0]])
def test_the_loop_may_be_in_a_script_that_names_no_framework(driver):
    files = {"agent.py": agent(), "program.py": "from library import Agent, X\n" + driver}
    converted(files | {"library.py": "from agent import Agent, X\n"})


def test_a_store_in_such_a_script_holds_the_step():
    driver = DRIVER.replace("agent.act(X[i : i + 4])", "agent.model = new_model()")
    files = {"agent.py": agent(), "program.py": "from agent import *\n" + driver}
    after, [escape] = migrated(files, unsafe=True)
    assert after == files
    assert "program.py" in [each.path for each in escape.obstacles]


def test_a_summary_stays_in_the_loop():
    files = loop(
        top="import tempfile\n",
        first="writer = tf.summary.create_noop_writer()",
        after='with writer.as_default():\n                tf.summary.write("loss", loss, step=i)',
    )
    text = converted(files)
    assert text.index("return loss") < text.index("writer.as_default")


def test_a_handler_that_names_its_error_is_no_obstacle():
    first = "try:\n        pass\n    except RuntimeError as error:\n        print(error)"
    converted(loop(first=first))


@pytest.mark.parametrize(
    "loss",
    [
        "tf.reduce_mean(tf.keras.losses.MSE(Y[i : i + 4], model(X[i : i + 4]))) * 2",
        "tf.reduce_mean(tf.ones(np.shape(model(X[i : i + 4]))) * model(X[i : i + 4]))",
    ],
)
def test_functions_that_take_a_symbolic_tensor(loss):
    converted(loop(loss))


BUILDER = """
def built(bound):
    inputs = tf.keras.Input((2,))
    scale = bound * np.ones(1, np.float32)
    outputs = tf.keras.layers.Lambda(lambda x: x * scale)(new_model()(inputs))
    return tf.keras.Model(inputs, outputs)


def spare():
    return built(3)
"""


def test_a_local_that_is_set_before_its_closure_is_made_stays_as_it_is():
    converted({"program.py": agent(model="built(2)", top=BUILDER) + DRIVER})


def test_a_local_that_is_set_after_its_closure_is_made_may_change():
    files = loop(
        "tf.reduce_mean(scaled(model(X[i : i + 4])))",
        first="scale = np.ones(1, np.float32)\n    scaled = lambda x: x * scale",
        before="scale = scale * 2",
    )
    assert migrated(files, unsafe=True)[0] == files


def test_a_kept_tape_has_only_its_own_obstacles():
    top = "import json\nimport random\n"
    before = "x = x[random.sample(range(4), 2)]"
    text = agent("self.model(x) * json.loads('2')", before=before, top=top) + DRIVER
    _, [escape] = migrated({"program.py": text}, unsafe=True)
    assert escape.target == "the tape in Agent.learn"
    assert [each.call for each in escape.obstacles] == ["json.loads"]


def test_an_episode_is_no_step():
    episode = """
    def test_play(model, env):
        state, done = env.reset(), False
        while not done:
            state, done = env.step(model(tf.constant([state])).numpy())

    for _ in range(9):
        test_play(new_model(), __import__("gym").make(""))
    """
    assert migrated({"program.py": SET_UP + textwrap.dedent(episode)}, unsafe=True)[1] == ()


def test_two_tapes_of_a_method_are_named_after_what_they_train():
    tape = """
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(self.{0}(x))
        gradients = tape.gradient(loss, self.{0}.trainable_variables)
        self.optimizer.apply_gradients(zip(gradients, self.{0}.trainable_variables))
        self.seen.append(float(loss))
    """
    head = agent().partition("        with tf")[0].replace("self.last,", "self.critic, self.last,")
    head = head.replace("None, []", "new_model(), None, []")
    text = head + tape.format("model").rstrip() + tape.format("critic").rstrip() + "\n" + DRIVER
    after = migrated({"program.py": text}, unsafe=True)[0]["program.py"]
    assert "def _train_model(" in after and "def _train_critic(" in after


OTHER = "import tensorflow as tf\nimport agent\n\ndef lower(anything):\n    anything.model = None\n"


@pytest.mark.parametrize(
    ("name", "text", "status"),
    [
        ("two/tools.py", OTHER.replace("import agent", "agent = 1"), "removed"),
        ("one/tools.py", OTHER.replace("import agent", "agent = 1"), "kept"),
        ("two/tools.py", OTHER, "kept"),  # by a path that it may set
        ("two/tools.py", OTHER.replace("import agent", "from one import agent"), "kept"),
    ],
)
def test_a_store_counts_unless_it_is_in_another_program(name, text, status):
    _, [escape] = migrated({"one/agent.py": agent() + DRIVER, name: text}, unsafe=True)
    assert escape.status == status


UNSEEN_ROWS = "import pickle\n\nROWS = np.array(pickle.loads(pickle.dumps(Y)))\n"


@pytest.mark.parametrize(
    "target",
    [
        "ROWS[:4] + 0.5 * model(X[:4]).numpy()",
        "np.maximum(ROWS[:4], np.float32(i))",
        "np.concatenate([np.ones((2, 1), np.float32), ROWS[:2]])",
        "model(X[:4]).numpy() * pickle.loads(pickle.dumps(Y[:4]))",
    ],
)
def test_an_array_that_numpy_may_have_promoted_is_cast(target):
    loss = "tf.reduce_mean((target - model(X[:4])) ** 2)"
    before = loop(loss, UNSEEN_ROWS, before=f"target = {target}")
    assert "tf.cast(target" in converted(before, safety=None)


@pytest.mark.parametrize(
    "loss",
    [
        "tf.nn.bias_add(model(X[:4]), extra)",
        "tf.nn.weighted_cross_entropy_with_logits(tf.ones((4, 1)), model(X[:4]), extra[0])",
    ],
)
def test_an_op_without_a_rule_gave_an_array_the_dtype_of_its_tensors(loss):
    converted(loop(f"tf.reduce_mean({loss})", before="extra = np.full(1, i / 8)"))


@pytest.mark.parametrize(
    ("fill", "relaxes"),
    [
        ("while len(rows) <= i:", True),
        ("for row in X[: i + 1]:", True),
        ("for _ in range(4):", False),
    ],
)
def test_a_batch_as_long_as_an_episode_relaxes_its_shape(fill, relaxes):
    lines = ("rows = []", fill, "    rows.append(X[i])", "x = np.array(rows[::-1]) * 2")
    text = converted(loop("tf.reduce_mean(model(x) ** 2)", before="\n        ".join(lines)))
    assert ("reduce_retracing=True" in text) == relaxes


@pytest.mark.parametrize("guard", ["if i % 8 != 4:\n            continue", "if i % 8:"])
def test_an_update_that_some_passes_skip_stays_in_the_loop(guard):
    update = "optimizer.apply_gradients(zip(gradients, weights))"
    gap = "\n        " + "    " * guard.endswith(":")
    text = loop(weights="gradients = tape.gradient(loss, weights)")["program.py"]
    text = text.replace("SGD", "Adam").replace(
        "optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))",
        guard + gap + update,
    )
    text = text.replace("weights)", "model.weights)")
    assert "def gradient_step(" in converted({"program.py": text})


FLAGGED = """
model, optimizer = new_model(), tf.keras.optimizers.SGD(0.1, 0.9)
model(X)
{build}

def step(x, training):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(x) ** 2)
    if training:
        weights = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
    return loss

def main():
    return [step(X, training) for _ in range(3) for training in (False, True)]
"""


def test_a_flag_may_decide_on_the_update_once_the_optimizer_is_built():
    unbuilt = {"program.py": SET_UP + FLAGGED.format(build="")}
    assert migrated(unbuilt, unsafe=True)[0] == unbuilt
    built = FLAGGED.format(build="optimizer.build(model.trainable_variables)")
    converted({"program.py": SET_UP + built})


@pytest.mark.parametrize(
    ("first", "term"),
    [
        ("noise = tf.random.Generator.from_seed(1)", "noise.normal((4, 1))"),
        ('squash = tf.keras.activations.get("tanh")', "squash(model(X[:4]))"),
        ("squash = tf.keras.activations.get(None)", "squash(model(X[:4]))"),
    ],
)
def test_objects_that_work_in_a_graph(first, term):
    converted(loop(f"{PLAIN} + tf.reduce_mean({term})", first=first))


def test_the_variables_of_a_module():
    module = """
    class Scale(tf.Module):
        def __init__(self):
            self.factor = tf.Variable(2.0)

        def __call__(self, x):
            return tf.cast(x, tf.float32) * self.factor
    """
    converted({"program.py": agent(model="Scale()", top=module) + DRIVER})


def test_a_counter_stays_a_number_where_only_the_tape_can_move():
    text = agent(before="self.count += 1").replace("None, []", "None, []\n        self.count = 0")
    text = text.replace("self.seen.append(float(loss))", "return loss")
    driver = DRIVER.replace("agent.learn(X[i : i + 4])", "agent.seen.append(agent.learn(X))")
    assert "tf.Variable" not in converted({"program.py": text + driver})


def test_a_function_with_a_loop_of_inner_tapes_is_one_step():
    function = """
    w = tf.Variable(1.0)

    def meta_step(x):
        with tf.GradientTape() as outer:
            fast = w * 1.0
            for _ in range(2):
                with tf.GradientTape() as inner:
                    inner.watch(fast)
                    loss = (fast - x) ** 2
                fast = fast - 0.1 * inner.gradient(loss, fast)
        return w.assign_sub(0.1 * outer.gradient(fast, w)) * 1.0

    def main():
        return [meta_step(x) for x in tf.range(3.0)]
    """
    text = converted({"program.py": SET_UP + textwrap.dedent(function)})
    assert "@tf.function\ndef meta_step(" in text


@pytest.mark.parametrize("convert", ["convert_to_tensor", "constant"])
def test_a_conversion_stays_for_those_who_run_functions_eagerly(convert):
    before = "x = X[i : i + 4].astype(np.float32)"
    loss = f"tf.reduce_mean(model(tf.keras.layers.add([tf.{convert}(x), tf.ones((4, 2))])))"
    assert "tf.convert_to_tensor(x)" in converted(loop(loss, before=before))


FLAGS = "import pickle\n\nDONE = np.array(pickle.loads(pickle.dumps(Y > 1)))\n"
OUTPUT = "model(X[:4])"


@pytest.mark.parametrize(
    ("term", "lines"),
    [
        (f"{OUTPUT} * (1 - done)", {"before": "done = DONE[i : i + 4]"}),
        (f"0.9 * (1 - done) * {OUTPUT}", {"before": "done = DONE[i : i + 4]"}),
        (
            f"{OUTPUT} * (1 - done)",
            {"before": "done = pickle.loads(pickle.dumps(DONE[i : i + 4]))"},
        ),
        (f"{OUTPUT} * np.nan_to_num(y)", {"before": "y = Y[i : i + 4] * np.nan"}),
        ("model(np.vstack(rows))", {"before": "rows = list(X[: i + 1])"}),
        ("model([x[i : i + 4] for x in parts][0])", {"first": "parts = [X, Y]"}),
        ("model(np.random.randn(4, 2)) * np.random.randn(4, 1)", {"first": "np.random.seed(0)"}),
        (f"{OUTPUT} * rng.normal()", {"first": "rng = np.random.default_rng(0)"}),
        (
            'model(batch[["a", "b"]].values) * batch[["a"]].to_numpy()',
            {
                "first": 'import pandas as pd\n    table = pd.DataFrame(X, columns=["a", "b"])',
                "before": "batch = table.iloc[i : i + 4]",
            },
        ),
        (
            "model(batch.x[batch.rows])",
            {
                "first": "class Batch:\n        def __init__(self, x):\n            "
                "self.x, self.rows = x, np.arange(2)",
                "before": "batch = Batch(X[i : i + 4])",
            },
        ),
    ],
)
def test_numpy_goes_on_doing_its_own_work_in_the_caller(term, lines):
    text = converted(loop(f"tf.reduce_mean({term})", FLAGS, **lines), safety=None)
    step = text.partition("def train_step")[2].partition("return loss")[0]
    assert "np." not in step and "random" not in step and "1 - " not in step


def test_draws_keep_their_order():
    after = "scale = np.random.rand()\n            loss *= scale"
    files = loop(
        "tf.reduce_mean(model(np.random.randn(4, 2)))", first="np.random.seed(0)", after=after
    )
    changed, _ = migrated(files)
    assert not difference(run(files, eager=False), run(changed, eager=False))


def test_arithmetic_on_an_array_that_may_be_boolean_holds_a_step():
    top = FLAGS + "\ndef masked(x, done):\n    return x * (1 - done)\n"
    files = loop(f"tf.reduce_mean(masked({OUTPUT}, done))", top, before="done = DONE[i : i + 4]")
    after, [escape] = migrated(files, unsafe=True)
    assert (after, escape.causes) == (files, ("dtype-unseen",))


def test_unseen_items_of_a_batch_are_taken_for_arrays():
    before = 'batch = {"y": pickle.loads(pickle.dumps(Y[i : i + 4]))}'
    converted(loop(f'tf.reduce_mean(batch["y"] - {OUTPUT})', FLAGS, before=before), "unsafe")


def test_a_helper_that_gets_an_array_works_on_it_when_run_eagerly():
    top = "def filled(y):\n    return np.nan_to_num(y)\n"
    converted(
        loop(f"tf.reduce_mean({OUTPUT} - filled(y))", top, before="y = Y[i : i + 4] * np.nan")
    )


def is_right_or_kept(files):
    changed, escapes = migrated(files, unsafe=True)
    expected = run(files, eager=False)
    assert escapes and not expected.error
    assert not difference(expected, run(changed, eager=False))


REFILL = """
import random

class Buffer:
    def __init__(self):
        self.rows = X[:4].copy()

    def refill(self):
        self.rows += 1

def turn(rows):
    rows[:] = rows[::-1] * 2
"""


@pytest.mark.parametrize("place", ["before", "inside"])
@pytest.mark.parametrize(
    ("first", "change", "read"),
    [
        ("order = np.arange(24)", "np.random.shuffle(order)", "X[order[:4]]"),
        ("order = list(range(24))", "random.shuffle(order)", "X[order[:4]]"),
        (
            "order, rng = np.arange(24), np.random.default_rng(0)",
            "rng.shuffle(order)",
            "X[order[i:]]",
        ),
        ("order = np.arange(24)", "np.random.shuffle(order)", "X[order[i:]]"),
        ("buffer = Buffer()", "buffer.refill()", "buffer.rows[: i + 1]"),
        ("rows = X.copy()", "turn(rows); print(i)", "rows[i : i + 4]"),
    ],
)
def test_a_change_through_a_call_keeps_its_place(first, change, read, place):
    seeded = f"np.random.seed(0); random.seed(0); {first}"
    files = loop(f"tf.reduce_mean(model({read}) ** 2)", REFILL, first=seeded)
    anchor = "with tf.GradientTape" if place == "before" else "loss = "
    gap = "\n        " + "    " * (place == "inside")
    lines = gap.join(change.split("; "))
    is_right_or_kept({"program.py": files["program.py"].replace(anchor, lines + gap + anchor, 1)})


def test_an_array_that_a_step_computes_comes_back_as_one():
    files = loop(
        PLAIN, before="x = X[i : i + 4]", after="half = x / 2 + np.float64(loss.shape.rank)"
    )
    is_right_or_kept({"program.py": files["program.py"].replace("float(loss)", "half.mean()")})
    function = """
    w = tf.Variable([1.0, 2.0])

    def step(x):
        half = x / 2
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum((w * 2 - half) ** 2)
        w.assign_sub(0.1 * tape.gradient(loss, w))
        return half

    def main():
        return [step(x).mean() for x in X]
    """
    converted({"program.py": SET_UP + textwrap.dedent(function)})


def test_a_second_name_for_an_array_stays_one():
    loss = f"tf.reduce_mean(({OUTPUT} - last - y) ** 2)"
    first, before = "last = np.zeros((4, 1), np.float32)", "y = Y[i : i + 4] / 2"
    files = loop(loss, first=first, before=before, after="last = y")
    converted(
        {"program.py": files["program.py"].replace("float(loss))", "float(loss))\n        y *= 2")}
    )


@pytest.mark.parametrize(("start", "status"), [("clean", "kept"), ("clean + 0.0", "removed")])
def test_a_watched_tensor_with_a_second_name(start, status):
    attack = f"""
    def main():
        clean = tf.constant([1.0, 2.0])
        moved = {start}
        for _ in range(3):
            with tf.GradientTape() as tape:
                tape.watch(moved)
                loss = tf.reduce_sum(moved * clean)
            moved = moved + tape.gradient(loss, moved)
        return moved
    """
    files = {"program.py": SET_UP + textwrap.dedent(attack)}
    assert [each.status for each in migrated(files, unsafe=True)[1]] == [status]
    is_right_or_kept(files)


def test_a_helper_that_gets_integers_and_floats_gets_no_guess():
    top = "def mix(a, share):\n    return share * a\n"
    before = "x, y, share = (X[:4] * 99).astype(np.uint8), Y[:4].astype(np.float32), i / 50"
    is_right_or_kept(
        loop("tf.reduce_mean(model(mix(x, share)) - mix(y, share))", top, before=before)
    )


EPISODES = """
def main():
    model, optimizer, losses = new_model(), tf.keras.optimizers.SGD(0.01), []
    for episode in range(4):
        states, actions, rewards = [], [], []
        while len(states) < 2 + episode:
            states.append(X[len(states)])
            actions.append(len(states) % 2)
            rewards.append(0.1 * len(states))
        with tf.GradientTape() as tape:
            {first}
            loss = tf.reduce_sum({loss})
        weights = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        losses.append(float(loss))
    return losses, rewards
"""


@pytest.mark.parametrize(
    ("loss", "argument"),
    [
        ("model(tf.stack(states))", "tf.stack(states)"),
        ("model(tf.convert_to_tensor(states, tf.float32))", "tf.convert_to_tensor(states, tf."),
        ("tf.one_hot(actions, 2) * model(np.array(states))", "tf.one_hot(actions, 2)"),
        ("tf.gather(model(np.array(states)), actions)", "tf.convert_to_tensor(actions)"),
        ("rewards * model(np.array(states))[:, 0]", "tf.convert_to_tensor(rewards, tf.float32)"),
        ("model(np.array(states)) * states", "tf.convert_to_tensor(states, tf.float32)"),
    ],
)
def test_the_caller_converts_the_lists_of_an_episode(loss, argument):
    text = converted({"program.py": SET_UP + EPISODES.format(first="", loss=loss)})
    assert "reduce_retracing=True" in text
    assert text.index(argument) > text.index("return loss")


@pytest.mark.parametrize(
    "first", ["rewards.append(2.0)", "rewards[0] = tf.reduce_sum(model(X))", "rewards.reverse()"]
)
def test_a_list_that_the_step_changes_is_converted_after_that(first):
    loss = "tf.stack(rewards)[0] * tf.stack(rewards)[-1] ** 2 * model(np.array(states))"
    before = {"program.py": SET_UP + EPISODES.format(first=first, loss=loss)}
    after, _ = migrated(before, unsafe=True)
    expected = run(before, eager=False)
    assert not expected.error
    assert not difference(expected, run(after, eager=False))


def test_a_literal_that_is_handed_to_a_library_changes_nothing():
    files = loop(
        f"{PLAIN} * options.scale",
        top="import argparse\n\noptions = argparse.Namespace(scale=2.0)\n",
        first="generator = np.random.default_rng(0)",
        before="generator.integers(0, [3, 4])",
    )
    converted(files)


DELAYED = """
critic, actor = tf.Variable(1.0), tf.Variable(1.0)
of_critic, of_actor = tf.keras.optimizers.Adam(0.1), tf.keras.optimizers.Adam(0.1)


class Agent:
    def __init__(self):
        self.updates = 0

    def update(self):
        self.updates += 1
        with tf.GradientTape() as tape:
            loss = critic * critic
        of_critic.apply_gradients([(tape.gradient(loss, critic), critic)])
        if self.updates % 2 == 0:
            with tf.GradientTape() as tape:
                gain = actor * critic
            of_actor.apply_gradients([(tape.gradient(gain, actor), actor)])
        return float(loss)


def main():
    agent = Agent()
    return [agent.update() for _ in range(4)], actor.numpy()
"""


def test_an_update_on_every_second_call_is_a_step_of_its_own():
    before = {"program.py": SET_UP + DELAYED}
    after, escapes = migrated(before)
    assert [each.status for each in escapes] == ["removed", "removed"]
    assert not difference(run(before, eager=False), run(after, eager=False))


def test_a_step_that_is_defined_for_each_short_loop_is_not_safe():
    files = loop()
    files["program.py"] = files["program.py"].replace("def main", "def fit")
    files["program.py"] += "\n\ndef main():\n    return [fit() for _ in range(2)]\n"
    assert [each.causes for each in migrated(files)[1]] == [("retraces",)]
    files["program.py"] = files["program.py"].replace("range(0, 24, 4)", "range(-60, 0)")
    files["program.py"] = files["program.py"].replace("[i : i + 4]", "[i % 20 : i % 20 + 4]")
    converted(files)


def test_arithmetic_on_constants_stays_in_the_step():
    before = agent("t * t * self.model(x / t)", before="t = 3.0") + DRIVER
    assert "t * t * self.model" in converted({"program.py": before})


def test_a_list_of_numbers_that_is_picked_by_an_array_is_converted_by_the_caller():
    files = loop(
        "tf.reduce_sum(tf.gather(model(X), ids))",
        first="corpus = np.arange(24).tolist()",
        before="ids = [corpus[p] for p in np.arange(i, i + 4)]",
    )
    assert "train_step(tf.convert_to_tensor(ids))" in converted(files, None)


def test_a_weight_that_changes_meets_the_models_own_losses():
    penalised = """
    def new_model():
        dense = tf.keras.layers.Dense(1, kernel_initializer="ones", activity_regularizer="l2")
        return tf.keras.Sequential([dense])
    """
    files = loop(f"{PLAIN} + beta * sum(model.losses)", penalised, before="beta = i / 24")
    assert "tf.cast(beta, tf.float32) * sum(" in converted(files)


STAGES = """
base = tf.keras.layers.Dense(2, kernel_initializer="ones")
model = tf.keras.Sequential([tf.keras.Input((2,)), base, new_model()])


def freeze(is_frozen):
    base.trainable = not is_frozen


def run_stage():
    optimizer = tf.keras.optimizers.SGD(0.01)
    for i in range(0, 24, 4):
        with tf.GradientTape() as tape:
            loss = {loss}
        weights = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        {inside}
    return float(loss)


def main():
    freeze(True)
    first = run_stage()
    base.trainable = True
    return first, run_stage()
"""


def test_a_change_between_two_calls_that_each_define_the_step_holds_nothing():
    converted({"program.py": SET_UP + STAGES.format(loss=PLAIN, inside="")})
    before = {"program.py": SET_UP + STAGES.format(loss=PLAIN, inside="freeze(True)")}
    assert migrated(before, unsafe=True)[0] == before


def test_a_literal_that_is_handed_to_code_out_of_sight_changes_nothing():
    top = "import argparse\nimport statistics\n\noptions = argparse.Namespace(scale=2.0)\n"
    converted(loop(f"{PLAIN} * options.scale", top, before="statistics.fmean([3, 4])"))


GROWN = """
model, optimizer = new_model(), tf.keras.optimizers.SGD(0.01)


def learn(states):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(model(tf.stack(states)))
    weights = model.trainable_variables
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
    return loss


def main():
    losses = []
    for length in range(2, 5):
        states = []
        while len(states) < length:
            states.append(X[len(states)])
        losses.append(learn(states))
    return losses
"""


def test_a_function_that_takes_a_growing_list_of_arrays_is_not_traced_for_each_length():
    assert "train_step(tf.stack(states))" in converted({"program.py": SET_UP + GROWN})
