import functools
import http.server
import shutil
import threading

import numpy as np
import pytest

import wearlet
from tests.export.signals import ppg
from wearlet_export.data.loading import load_dataset


def write_rows(path, rows, header="", separator=" "):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, rows, "%.6g", separator, header=header, comments="")


def runs_of(folder, recipe):
    dataset = load_dataset(folder, wearlet.load_recipe(recipe))
    return {(w, r.name): r.segments[0] for w, own in dataset.wearers.items() for r in own}


def write_hapt(folder, exercises):
    write_rows(folder / "acc_exp03_user02.txt", exercises["pendulum"][:, :3])
    write_rows(folder / "gyro_exp03_user02.txt", exercises["pendulum"][:, 3:])
    write_rows(
        folder / "labels.txt",
        [[3, 2, 5, 1, 200], [3, 2, 7, 201, 300], [3, 2, 1, 301, 700], [4, 2, 1, 1, 9]],
    )


def test_the_activity_publishers_files(tmp_path, exercises):
    write_hapt(tmp_path / "any" / "depth", exercises)
    assert runs_of(tmp_path, "activity")["2", "exp03"].runs() == [
        (0, 200, "standing"),
        (300, 700, "walking"),
    ]


def test_the_gesture_publishers_files(tmp_path):
    """Its rows repeat each sample for an uneven time."""
    random = np.random.default_rng(0)
    counts, held_ms = random.integers(-100, 100, (400, 8)), random.integers(1, 20, 400)
    distinct = np.column_stack([counts * 1e-5, np.repeat([0, 2, 7, 1], 100)])
    rows = np.column_stack([np.arange(held_ms.sum()), np.repeat(distinct, held_ms, axis=0)])
    write_rows(tmp_path / "07" / "2_raw_data_x.txt", rows, "time\tchannels", "\t")
    segment = runs_of(tmp_path, "gestures")["07", "2"]
    assert segment.runs() == [(100, 200, "fist"), (300, 400, "rest")]
    np.testing.assert_array_equal(segment.values, counts)


def test_a_live_armbands_signal_is_thinned_as_the_publishers_was():
    counts = np.random.default_rng(0).integers(-100, 100, (400, 8))
    arrays = wearlet.Arrays(counts, np.arange(400) / 200.3)
    (segment,) = arrays.segments(wearlet.load_recipe("gestures"))
    np.testing.assert_array_equal(segment.values[:150], counts[::2][:150])


def test_the_freezing_publishers_files(tmp_path, exercises):
    motion = np.tile(1000 * exercises["pendulum"][:900, :3], 3)
    write_rows(
        tmp_path / "S02R01.txt",
        np.column_stack([np.arange(900) * 1000 // 64, motion, np.repeat([0, 1, 2], 300)]),
    )
    assert runs_of(tmp_path, "freezing")["S02", "S02R01"].runs() == [
        (300, 600, "no_freeze"),
        (600, 900, "freeze"),
    ]


def test_the_pulse_publishers_files_are_grouped_by_person(tmp_path):
    for name, bpm in (("bidmc_01", 60), ("bidmc_02", 80)):
        rows = np.column_stack([np.arange(2500) / 125, np.ones(2500), ppg(bpm, 20, 125)])
        write_rows(tmp_path / f"{name}_Signals.csv", rows, "Time [s], RESP, PLETH", ",")
        write_rows(
            tmp_path / f"{name}_Numerics.csv",
            [[s, bpm, 1, 15] for s in range(20)],
            "Time [s], HR, PULSE, RESP",
            ",",
        )
        (tmp_path / f"{name}_Fix.txt").write_text("MIMIC II matched wdb ID: s1\n")
    found = {key: segment.runs() for key, segment in runs_of(tmp_path, "pulse").items()}
    assert found == {("s1", "bidmc_01"): [(0, 640, "60")], ("s1", "bidmc_02"): [(0, 640, "80")]}


@pytest.fixture
def mirror(tmp_path, exercises):
    """The address of a local server that has hapt.zip."""
    write_hapt(tmp_path / "source" / "RawData", exercises)
    shutil.make_archive(tmp_path / "hapt", "zip", tmp_path / "source")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_download_unpacks_to_a_credited_dataset(mirror, tmp_path, cli):
    done = cli("download", "activity", "--out", tmp_path / "got", "--url", f"{mirror}/hapt.zip")
    assert "Reyes-Ortiz" in done.stdout
    assert list(runs_of(tmp_path / "got", "activity")) == [("2", "exp03")]


def test_a_failed_download_gives_the_servers_answer(mirror, tmp_path, cli):
    url = f"{mirror}/x.zip"
    failed = cli("download", "activity", "--out", tmp_path / "no", "--url", url, fails=True)
    assert "404" in failed.stderr
