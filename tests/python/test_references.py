"""TensorFlow 1's reference variables, pinned to the device with soft placement off."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import tfcl
from support import CPU, DEVICE, assert_same, normal

STRICT = tf.ConfigProto(allow_soft_placement=False)


@pytest.fixture
def session():
    with tf.Graph().as_default(), tf.device(DEVICE), tf.Session(config=STRICT) as session:
        yield session


def variable(value, **options):
    return tf.Variable(value, use_resource=False, **options)


@pytest.mark.parametrize("name", ["Adam", "Adagrad", "RMSProp"])
def test_an_optimizer_trains_dense_and_gathered_variables(name):
    table, weights = normal(9, 4), normal(4, 3)

    def train(device):
        with tf.Graph().as_default(), tf.device(device), tf.Session(config=STRICT) as session:
            rows = tf.placeholder(tf.int64, [None])
            variables = [variable(table), variable(weights)]
            loss = tf.reduce_sum(tf.tanh(tf.gather(variables[0], rows) @ variables[1]) ** 2)
            step = getattr(tf.train, f"{name}Optimizer")(0.1).minimize(loss)
            session.run(tf.global_variables_initializer())
            reports = [tfcl.explain(session.run, step, {rows: [1, 7, 1, i]}) for i in range(3)]
            return session.run(variables), reports[-1]

    (ours, report), (theirs, _) = train(DEVICE), train(CPU)
    assert_same(ours, theirs, 1e-4)
    assert report.fallbacks == []
    assert report.stats["cluster_calls"] > 0


def test_assign_checks_the_shape_only_with_validate_shape(session):
    v, value = variable([1.0, 2.0]), tf.placeholder(tf.float32)
    session.run(v.initializer)
    with pytest.raises(tf.errors.InvalidArgumentError, match="shapes"):
        session.run(tf.assign(v, value), {value: [1, 2, 3]})
    assert session.run(v).tolist() == [1, 2]
    session.run(tf.assign(v, value, validate_shape=False), {value: [1, 2, 3]})
    assert session.run(v).tolist() == [1, 2, 3]


def test_an_assignment_does_not_share_a_buffer(session):
    first, second = variable([1.0, 2.0]), variable([0.0, 0.0])
    session.run(tf.global_variables_initializer())
    session.run([tf.assign(second, first), tf.assign(first, first)])
    session.run(tf.assign_add(tf.assign_add(second, [1.0, 1.0]), [1.0, 1.0]))
    assert [x.tolist() for x in session.run([first, second])] == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    "update", [lambda v: tf.assign_add(v, [1.0]), lambda v: tf.scatter_update(v, [0], [1.0])]
)
def test_an_uninitialised_variable_is_an_error(session, update):
    with pytest.raises(tf.errors.FailedPreconditionError, match="uninitialized"):
        session.run(update(variable([1.0])))


@pytest.mark.clustered
def test_a_temporary_variable_sums_on_the_device(session):
    x = tf.placeholder(tf.float32, [70])
    total = tf.raw_ops.TemporaryVariable(shape=[70], dtype=x.dtype, var_name="total")
    total = tf.assign_add(tf.assign(total, tf.square(x)), x)
    y = tf.raw_ops.DestroyTemporaryVariable(ref=total, var_name="total")
    report = tfcl.explain(session.run, y, {x: np.arange(70)})
    assert report.result.tolist() == [i * i + i for i in range(70)]
    assert report.fallbacks == []
    assert report.stats["launches"] >= 2


def test_a_saver_restores_onto_the_device(session, tmp_path):
    v = variable([1.0, 2.0])
    with tf.device(None):
        saver = tf.train.Saver()
    session.run(v.initializer)
    path = saver.save(session, str(tmp_path / "model"))
    session.run(tf.assign_add(v, v))
    saver.restore(session, path)
    assert session.run(v).tolist() == [1, 2]
