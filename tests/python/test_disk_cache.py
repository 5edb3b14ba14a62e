"""The disk cache across processes. The C tests cover more ways of damaging the file."""

import contextlib
import json
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import workloads
from support import run_python, slow, sql, tfcl_command

PROGRAM = """
    import json
    import tensorflow as tf
    import tfcl

    y = tf.function(lambda x: tf.reduce_sum(tf.nn.relu(x @ x)))(tf.constant([[1.0] * 9] * 9))
    assert y.numpy() == 729 and tfcl.stats()["launches"]
    print(json.dumps(tfcl.stats()))
"""


def run(cache_file, program=PROGRAM, **settings):
    output, lines = run_python(program, TFCL_CACHE_DIR=str(cache_file.parent), **settings)
    return json.loads(output)["compiles"], lines


@pytest.mark.parametrize(
    "name", ["mlp_train", *slow(*(name for name in workloads.WORKLOADS if name != "mlp_train"))]
)
def test_a_second_process_compiles_nothing(name, cache_file, tmp_path):
    program = f"""
        import json, sys
        sys.path.insert(0, {str(Path(workloads.__file__).parent)!r})
        import tensorflow as tf
        import tfcl, workloads

        step, inputs = workloads.{name}()
        tf.function(step)(*inputs).numpy()
        assert tfcl.stats()["cluster_calls"] and tfcl.stats()["launches"]
        print(json.dumps(tfcl.stats()))
    """
    assert run(cache_file, program)[0] > 0
    assert run(cache_file, program, POCL_CACHE_DIR=str(tmp_path / "driver")) == (0, [])
    # PoCL leaves the preprocessed source, or temporary files, of anything that it compiles.
    assert not list((tmp_path / "driver").rglob("*.cl"))


@pytest.mark.full
def test_eight_processes_fill_one_cache(cache_file):
    with ThreadPoolExecutor(8) as pool:
        assert [lines for _, lines in pool.map(run, [cache_file] * 8)] == [[]] * 8
    assert sql(cache_file, "PRAGMA integrity_check") == [("ok",)]
    assert run(cache_file, POCL_KERNEL_CACHE="0") == (0, [])


@pytest.mark.full
def test_a_damaged_cache_causes_one_warning_and_one_compile(cache_file):
    run(cache_file)
    contents = bytearray(cache_file.read_bytes())
    contents[-2000] ^= 1
    for damaged in (contents, contents[:9000], b"no database" * 100):
        cache_file.write_bytes(damaged)
        compiles, (warning,) = run(cache_file)
        assert compiles == 1
        assert "damaged" in warning
    assert run(cache_file) == (0, [])


@pytest.mark.full
def test_a_changed_driver_is_a_miss_that_the_debug_log_explains(cache_file):
    run(cache_file)
    sql(cache_file, "UPDATE programs SET driver = 'an older one'")
    compiles, lines = run(cache_file, TFCL_DEBUG="1")
    assert compiles == 1
    assert any('has it for the driver "an older one"' in line for line in lines)


@pytest.mark.full
def test_another_programs_database_is_untouched_until_it_is_cleared(cache_file):
    cache_file.parent.mkdir()
    sql(cache_file, "CREATE TABLE recipes (name)")
    before = cache_file.read_bytes()
    compiles, (warning,) = run(cache_file)
    assert (compiles, cache_file.read_bytes()) == (1, before)
    assert "some other program's database" in warning
    assert "some other program's database" in tfcl_command(cache_file, "cache", "info").stderr
    assert tfcl_command(cache_file, "cache", "clear").returncode == 0
    assert run(cache_file) == (1, [])
    assert "programs: 1\n" in tfcl_command(cache_file, "cache", "info").stdout
    assert tfcl_command(cache_file, "cache", "clear").returncode == 0
    assert "programs: 0\n" in tfcl_command(cache_file, "cache", "info").stdout


@pytest.mark.full
def test_a_locked_cache_causes_one_warning(cache_file):
    run(cache_file)
    with contextlib.closing(sqlite3.connect(cache_file, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        compiles, (warning,) = run(cache_file)
    assert compiles == 1
    assert "locked" in warning


def run_mounted(mount, cache_file, **settings):
    """Runs with a private mount over the cache folder. Unlike permissions, this restricts root."""
    folder = str(cache_file.parent)
    wrapper = ["unshare", "-rm", "sh", "-c", f'mount {mount} "$0" && exec "$@"', folder]
    if subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip("this system allows no private mounts")
    return run(cache_file, wrapper=wrapper, **settings)


@pytest.mark.full
def test_a_read_only_cache_still_serves_hits(cache_file):
    run(cache_file)
    mount = f"--bind -o ro {cache_file.parent}"
    assert run_mounted(mount, cache_file) == (0, [])
    compiles, (warning,) = run_mounted(mount, cache_file, TFCL_SCHEDULE="gpu")
    assert compiles == 1
    assert "readonly" in warning


@pytest.mark.full
def test_a_full_disk_causes_one_warning(cache_file):
    cache_file.parent.mkdir()
    compiles, (warning,) = run_mounted("-t tmpfs -o size=32k,mode=700 tmpfs", cache_file)
    assert compiles == 1
    assert "full" in warning


@pytest.mark.full
def test_the_default_is_in_the_users_cache_folder_and_size_zero_turns_it_off(tmp_path):
    settings = {"TFCL_CACHE_DIR": "", "XDG_CACHE_HOME": str(tmp_path)}
    assert run_python(PROGRAM, TFCL_CACHE_SIZE="0", **settings)[1] == []
    assert not (tmp_path / "tfcl").exists()
    run_python(PROGRAM, **settings)
    assert (tmp_path / "tfcl" / "tfcl-programs.sqlite").exists()
