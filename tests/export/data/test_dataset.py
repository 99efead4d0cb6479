import shutil

import numpy as np
import pytest

import wearlet
from wearlet_edge.signal.labels import Segment
from wearlet_edge.signal.samples import QualityReport
from wearlet_export.data.calibration_split import split_wearer
from wearlet_export.data.dataset import Recorded, assign_folds
from wearlet_export.data.loading import load_dataset


def test_one_recording_under_two_wearers_is_refused(study, tmp_path):
    shutil.copytree(study / "data", tmp_path, dirs_exist_ok=True)
    shutil.copy(tmp_path / "p1" / "left_pendulum.csv", tmp_path / "p2" / "copy.csv")
    with pytest.raises(wearlet.WearletError, match="hold the same signal"):
        wearlet.evaluate("shoulder", tmp_path)


def test_no_calibration_sample_is_scored(study):
    dataset = load_dataset(study / "data", wearlet.load_recipe("shoulder"))
    for recorded in dataset.wearers["p1"]:
        (take,), (later,), *_ = split_wearer(dataset.recipe, [recorded], 8)
        assert len(take.values) == 400
        np.testing.assert_array_equal(
            np.vstack([take.values, later.values]), recorded.segments[0].values
        )


@pytest.fixture(scope="module")
def split_of_one_file_per_set(study):
    dataset = load_dataset(study / "data", wearlet.load_recipe("shoulder"))
    return split_wearer(dataset.recipe, dataset.wearers["p1"], 10)


def test_the_calibration_budget_is_spent_once_for_each_class(split_of_one_file_per_set):
    assert [len(take.values) for take in split_of_one_file_per_set.calibration] == [500] * 3


def test_other_recordings_are_scored_wherever_there_are_any(split_of_one_file_per_set):
    split = split_of_one_file_per_set
    assert {name[:4] for name in split.calibrated_on} == {"left"}
    assert {name[:5] for name in split.scored_on} == {"right"}
    assert split.same_recording == []


def test_only_a_class_without_another_recording_is_scored_beside_its_take():
    def recorded(name, labels):
        codes = np.repeat(np.arange(len(labels), dtype=np.int32), 1500)
        values = np.zeros((len(codes), 6), np.float32)
        return Recorded(name, [Segment(0.0, values, codes, labels)], QualityReport())

    recordings = [recorded("first", ["a", "b"]), recorded("later", ["a"])]
    split = split_wearer(wearlet.load_recipe("shoulder"), recordings, 10)
    runs = [(label, end - start) for part in split.scored for start, end, label in part.runs()]
    assert (runs, split.same_recording) == ([("b", 1000), ("a", 1500)], ["b"])


def test_folds_take_wearers_in_turn_as_people_count():
    assert assign_folds(["p10", "p2", "p1", "p3"], 3) == [["p1", "p10"], ["p2"], ["p3"]]
