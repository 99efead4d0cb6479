"""What `evaluate` says of bouts and counts."""

import json

import numpy as np
import pytest

import wearlet
from tests.helpers import write_csv
from wearlet import demo_data
from wearlet_edge.errors import RecordingError
from wearlet_edge.model.bouts.bout import Bout
from wearlet_export.data.loading import load_dataset
from wearlet_export.evaluation.bouts import BoutScore, TrueSet

CLASSES = ("pendulum", "abduction", "internal_rotation")


def test_a_split_a_merged_and_a_false_bout_all_cost():
    true_sets = [TrueSet(start, start + 20, "row", 10) for start in (0, 100, 200, 230, 400)]
    spans = [(1, 21, "row", 11), (100, 109, "row", 5), (110, 119, "row", 5), (200, 250, "row", 20)]
    spans += [(300, 310, "row", None), (400, 420, "lift", 10)]
    score = BoutScore()
    score.add(
        [Bout(start, end, label, 1.0, count) for start, end, label, count in spans], true_sets, 1800
    )
    figures = score.figures()
    assert (figures["found"], figures["found_with_right_class"]) == (0.6, 0.4)
    assert (figures["precision"], figures["false_per_hour"]) == (0.5, 6)
    assert (figures["count_exact"], figures["count_within_one"]) == (0.2, 0.4)


def write_session(folder, tables, header="start,end,label,repetitions"):
    """The sets in a row with rests between them, and a label file in which the last has no count."""
    rest = np.random.default_rng(0).normal(0, 0.005, (600, 6))
    parts, lines = [], [header]
    for table in tables:
        start_s = sum(map(len, parts)) / 50
        count = "" if table is tables[-1] else 20
        lines.append(
            f"{start_s},{start_s + len(table.values) / 50},{table.labels.labels[0]},{count}"
        )
        parts += [table.values, rest + np.append(table.values[-1, :3], [0, 0, 0])]
    write_csv(folder / "session.csv", np.concatenate(parts))
    (folder / "session.labels.csv").write_text("\n".join(lines))


def tables_of(wearer):
    tables = [table for owner, table in demo_data.shoulder_tables() if owner == wearer]
    return [table for table in tables if table.labels.labels[0] in CLASSES]


def test_evaluate_scores_the_counts_in_label_files(cli, study, tmp_path):
    for wearer in "2356":
        write_session(tmp_path / "data" / wearer, tables_of(wearer))
    arguments = ["--data", tmp_path / "data", "--out", tmp_path, "--folds", 2]
    printed = cli("evaluate", study / "recipe.toml", *arguments).stdout
    figures = json.loads((tmp_path / "report.json").read_text())["bouts"]["population"]
    assert (figures["sets"], figures["counted_sets"]) == (24, 20)
    assert min(figures["found"], figures["count_within_one"]) > 0.8
    assert 0 < figures["start_delay_s"] < figures["end_delay_s"] < 10
    assert "counted within one" in printed
    assert "Counted within one" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("cell", ["twenty", "-3", "2.5"])
def test_a_count_that_is_no_whole_number_is_refused_with_its_line(tmp_path, cell):
    write_session(tmp_path / "ann", tables_of("2")[:2], header="Start,End,Label,Reps")
    labels = tmp_path / "ann" / "session.labels.csv"
    labels.write_text(labels.read_text() + cell)
    with pytest.raises(RecordingError, match="line 3: the repetitions"):
        load_dataset(tmp_path, wearlet.load_recipe("shoulder"))
