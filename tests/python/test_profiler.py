"""tf.profiler."""

import tensorflow as tf
from support import normal
from tensorflow.tsl.profiler.protobuf import xplane_pb2


def profile(folder, fn):
    """Returns each plane's events as (name, start, end), in nanoseconds."""
    with tf.profiler.experimental.Profile(str(folder)), tf.profiler.experimental.Trace("all"):
        fn()
    [path] = folder.glob("**/*.xplane.pb")
    planes = {}
    for plane in xplane_pb2.XSpace.FromString(path.read_bytes()).planes:
        events = planes.setdefault(plane.name, [])
        for line in plane.lines:
            for event in line.events:
                start = line.timestamp_ns + event.offset_ps / 1000
                name = plane.event_metadata[event.metadata_id].name
                events.append((name, start, start + event.duration_ps / 1000))
    return planes


def test_kernels_and_copies_align_with_the_host_timeline(tmp_path):
    step, x = tf.function(lambda x: tf.nn.relu(x @ x + 1)), normal(200, 200)
    step(tf.constant(x))
    for run in range(2):
        planes = profile(tmp_path / str(run), lambda: step(tf.constant(x)).numpy())
        step(tf.constant(x))  # Between profiles.
        names, *_ = zip(*planes["/device:GPU:0"], strict=True)
        assert names == ("MemcpyH2D", "MatMul+AddV2+Relu float32[200,200]", "MemcpyD2H")
        [(first, last)] = [times for name, *times in planes["/host:CPU"] if name == "all"]
        times = [time for _, *span in planes["/device:GPU:0"] for time in span]
        assert [first, *times, last] == sorted({first, *times, last})


def test_a_profile_with_no_device_work_has_no_device_plane(tmp_path):
    assert "/device:GPU:0" not in profile(tmp_path, lambda: None)
