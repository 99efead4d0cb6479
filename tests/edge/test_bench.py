import json
import os
import shutil
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace

import wearlet
from tests.helpers import write_csv
from wearlet import demo_data
from wearlet.demo_data import MODEL
from wearlet_edge.bench import board, energy
from wearlet_edge.meters import finding
from wearlet_edge.meters.finding import Rapl, find_meters
from wearlet_edge.meters.meter import PowerLog
from wearlet_edge.model.bundle import read_bundle


def tree(root, folder, **files):
    (root / folder).mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        (root / folder / name).write_text(f"{value}\n")
    return root / folder


def test_only_meters_of_the_boards_own_load_are_found_in_sysfs(tmp_path):
    tree(tmp_path, "hwmon/hwmon0", name="cpu_thermal", temp1_input=50000)
    tree(tmp_path, "hwmon/hwmon3", name="ina226", power1_input=2_750_000, shunt_resistor=100_000)
    tree(
        tmp_path,
        "power_supply/a",
        type="Battery",
        status="Discharging",
        voltage_now=4_000_000,
        current_now=-500_000,
    )
    tree(tmp_path, "power_supply/b", type="UPS", status="Discharging", power_now=1_500_000)
    tree(tmp_path, "power_supply/charging", type="Battery", status="Charging", power_now=9_000_000)
    tree(
        tmp_path,
        "power_supply/mouse",
        type="Battery",
        status="Discharging",
        scope="Device",
        power_now=1,
    )
    found = {meter.name: meter.watts() for meter in find_meters(tmp_path)}
    assert found == {"ina226": 2.75, "battery a": 2.0, "battery b": 1.5}


@pytest.fixture
def rapl_zone(tmp_path):
    return tree(
        tmp_path,
        "powercap/intel-rapl:0",
        name="package-0",
        energy_uj=9_000_000,
        max_energy_range_uj=9_999_999,
    )


def test_rapl_leaves_out_its_sub_zones(tmp_path, rapl_zone):
    tree(
        tmp_path, "powercap/intel-rapl:0:0", name="core", energy_uj=0, max_energy_range_uj=9_999_999
    )
    assert find_meters(tmp_path)[0]._zones == [rapl_zone]


def test_rapl_reads_through_a_wrap_of_its_counter(tmp_path, rapl_zone):
    meter = Rapl([rapl_zone], clock=iter([0, 2]).__next__)
    tree(tmp_path, rapl_zone, energy_uj=5_000_000)
    assert meter.watts() == 3


@pytest.fixture
def vcgencmd(tmp_path, monkeypatch):
    (tmp_path / "vcgencmd").write_text(
        '#!/bin/sh\n[ "$1" = get_throttled ] && echo throttled=0x50001 && exit\ncat <<END\n'
        "   3V3_SYS_A current(1)=0.10000000A\n  VDD_CORE_A current(7)=2.00000000A\n"
        "  VDD_CORE_V volt(9)=0.90000000V\n"
        "   3V3_SYS_V volt(15)=3.30000000V\n     EXT5V_V volt(24)=5.1V\nEND\n"
    )
    (tmp_path / "vcgencmd").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


def test_a_pi_5s_rails_are_paired_by_name(vcgencmd, tmp_path):
    assert find_meters(tmp_path)[0].watts() == pytest.approx(2.13)


def test_throttling_now_is_told_from_throttling_since_boot(vcgencmd):
    assert board.throttling() == "under-voltage, throttled earlier"


def known_load(phases, time_s):
    extra_w = {"idle": 0, "decisions": 1.5, "live": 0.4, "unattended": 0.1, "calibrations": 2}
    index = np.searchsorted([phase["start_s"] for phase in phases], time_s, "right") - 1
    return 3 + np.array([extra_w[phases[i]["kind"]] for i in index])


def test_a_known_load_on_a_drifting_idle_gives_its_joules():
    kinds = ["idle", *["live", "idle", "unattended", "idle", "calibrations", "idle"] * 3]
    phases = [
        energy.Phase(
            k, 10 * i, 10 * i + 10, {"live": 20, "unattended": 20, "calibrations": 100}.get(k, 0)
        )
        for i, k in enumerate(kinds)
    ]
    time_s = np.arange(0.05, 190, 0.1)
    watts = (
        known_load([p._asdict() for p in phases], time_s)
        + 0.002 * (time_s - 95)
        + np.random.default_rng(0).normal(0, 0.05, 1900)
    )
    result = energy.energy_of(phases, PowerLog("test", "nothing", time_s, watts), 0.5, 34)
    for key, truth in (
        ("joules_per_decision", 0.2),
        ("joules_per_calibration", 0.2),
        ("battery_life_h", 10),
    ):
        assert result[key]["low"] < truth < result[key]["high"]
        assert result[key]["mean"] == pytest.approx(truth, rel=0.03)
    assert result["unattended"]["battery_life_h"]["mean"] == pytest.approx(34 / 3.1, rel=0.01)


@pytest.fixture(scope="module")
def unmetered(tmp_path_factory):
    """A benchmark on a board with no meter, which stored its fastest variant as the default."""
    folder = tmp_path_factory.mktemp("unmetered")
    out = folder / "result"
    home = folder / "home"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(finding, "SYSFS_CLASSES", folder)
        patch.setenv("WEARLET_HOME", str(home))
        results = wearlet.bench(MODEL, out=out, seconds=0.5, set_default=True)
    return SimpleNamespace(results=results, out=out, home=home)


def test_without_a_meter_there_are_no_joules(unmetered):
    assert unmetered.results["energy"] is None
    assert "no meter was read" in (unmetered.out / "bench.html").read_text()


def test_every_variant_is_timed_both_back_to_back_and_paced(unmetered):
    variants = unmetered.results["variants"]
    assert len(variants) == 8
    for variant in variants:
        for pace in ("back_to_back_us", "paced_us"):
            assert 0 < variant[pace]["median"] <= variant[pace]["p99"]


def test_with_no_one_listening_it_wakes_far_less_often(unmetered):
    live = unmetered.results["live"]
    assert 0 < 4 * live["unattended"]["wake_ups_per_s"] < live["wake_ups_per_s"]
    assert "The same with no one listening" in (unmetered.out / "bench.html").read_text()


def test_the_fastest_variant_can_be_stored_as_the_default(unmetered):
    assert wearlet.load(MODEL, home=unmetered.home).engine == unmetered.results["fastest"]


def test_the_stored_default_chooses_the_engine(unmetered, home):
    shutil.copytree(unmetered.home, home)
    (stored,) = (home / "engines").iterdir()
    stored.write_text("onnxruntime-float")
    assert wearlet.load(MODEL).engine == "onnxruntime-float"


def test_two_results_are_compared_as_ratios(unmetered, tmp_path, cli):
    heavier = unmetered.results | {"memory_mb": 2 * unmetered.results["memory_mb"]}
    (tmp_path / "b.json").write_text(json.dumps(heavier))
    printed = cli("bench", unmetered.out, "--compare", tmp_path / "b.json", "--json").stdout
    compared = json.loads(printed)
    assert (compared["memory_mb"]["ratio"], compared["start_up_s"]["ratio"]) == (2, 1)


def test_a_meter_on_the_board_is_read_around_a_live_source(tmp_path, monkeypatch, exercises):
    tree(tmp_path, "hwmon/hwmon0", name="ina219", power1_input=2_000_000)
    monkeypatch.setattr(finding, "SYSFS_CLASSES", tmp_path)
    source = wearlet.Source(f"sim:{write_csv(tmp_path / 'a.csv', exercises['pendulum'])}", speed=8)
    results = wearlet.bench(MODEL, source, seconds=0.3)
    assert [phase["kind"] for phase in results["phases"]].count("live") == 3
    assert results["energy"]["battery_life_h"]["mean"] == pytest.approx(37 / 2)
    assert results["energy"]["unattended"]["battery_life_h"]["mean"] == pytest.approx(37 / 2)
    assert results["energy"]["joules_per_decision"]["mean"] == pytest.approx(0, abs=1e-9)


@pytest.fixture(scope="module")
def externally_metered(cli, tmp_path_factory):
    """A saved result with timed phases, and the lines that a meter would have logged of them."""
    out = tmp_path_factory.mktemp("external")
    environment = os.environ | {"WEARLET_HOME": str(out / "home")}
    cli("bench", MODEL, "--meter", "external", "--seconds", 0.2, "--out", out, env=environment)
    phases = json.loads((out / "bench.json").read_text())["phases"]
    time_s = np.arange(phases[0]["start_s"], phases[-1]["end_s"], 0.01)
    lines = ["Time;Voltage (V);Current (mA)\n"]
    for stamp_s, watts in zip(time_s, known_load(phases, time_s), strict=True):
        lines.append(f"{datetime.fromtimestamp(stamp_s, UTC).isoformat()};5,0;{200 * watts:.0f}\n")
    return SimpleNamespace(out=out, phases=phases, log_lines=lines)


def test_an_external_meters_log_is_joined_afterwards(externally_metered, cli, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("".join(externally_metered.log_lines))
    printed = cli("bench", externally_metered.out, "--power-log", log, "--json").stdout
    found = json.loads(printed)["energy"]
    loaded = [phase for phase in externally_metered.phases if phase["kind"] == "decisions"]
    expected = np.mean([1.5 * (p["end_s"] - p["start_s"]) / p["count"] for p in loaded])
    assert (found["idle_w"], found["joules_per_decision"]["mean"]) == pytest.approx((3, expected))


def test_a_log_that_ends_too_early_is_refused(externally_metered, cli, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("".join(externally_metered.log_lines[:51]))
    done = cli("bench", externally_metered.out, "--power-log", log, fails=True)
    assert "too few readings" in done.stderr


KERAS = Path(__file__).parents[1] / "fixtures" / "keras"


def test_bare_models_and_a_bundle_are_compared_in_one_report(cli, tmp_path):
    files = [KERAS / "float.onnx", KERAS / "flat_int8.tflite", demo_data.MODEL]
    results = json.loads(cli("bench", *files, "--seconds=0.1", "--json", "--out", tmp_path).stdout)
    onnx_row, tflite_row, *bundle_rows = results["variants"]
    assert (onnx_row["size_bytes"], onnx_row["score"]) == (files[0].stat().st_size, None)
    assert tflite_row["variant"].endswith("flat_int8.tflite: litert-int8")
    assert all(row["score"] > 80 for row in bundle_rows)
    assert all(row["back_to_back_us"]["median"] > 0 for row in results["variants"])
    assert len(wearlet.compare_benches(tmp_path, tmp_path)) == 2 * len(results["variants"])


def test_the_report_marks_an_unsound_variant_and_says_what_that_means(tmp_path):
    bundle = read_bundle(demo_data.MODEL)
    first, *others = bundle.manifest.variants
    variants = [replace(first, valid=False), *others]
    type(bundle)(
        replace(bundle.manifest, variants=variants), bundle.graphs, bundle.populations
    ).save(tmp_path / "m")
    wearlet.bench([tmp_path / "m", KERAS / "float.tflite"], out=tmp_path, seconds=0.1)
    page = (tmp_path / "bench.html").read_text()
    assert page.count('<b class="unsound"') == 4  # two modes, in two charts
    assert "is sound if its score is at most 0.5 points below" in page


def test_a_bare_model_has_no_live_path_to_measure():
    with pytest.raises(wearlet.WearletError, match="wearlet import"):
        wearlet.bench(KERAS / "float.onnx", meter="external")
