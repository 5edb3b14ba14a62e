import pytest
import tensorflow as tf

assert tf.config.list_physical_devices("OCL"), "these tests need tfcl and an OpenCL device"


@pytest.fixture
def strict():
    """With soft placement off, an op under the device's scope runs there or fails."""
    tf.config.set_soft_device_placement(False)
    yield
    tf.config.set_soft_device_placement(True)
