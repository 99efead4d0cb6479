"""Rows that another program writes, to standard input or a named pipe."""

import json
import os
import subprocess
import sys
import threading
import time
from datetime import datetime
from itertools import cycle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wearlet
from tests.helpers import assert_same_decisions, json_lines, wait_until, write_csv
from tests.rigs.serving import ask, history, serving
from wearlet.demo_data import MODEL


@pytest.fixture
def file(tmp_path, exercises):
    return write_csv(tmp_path / "a.csv", exercises["pendulum"][:600], label="pendulum")


def in_pieces(path, content, sizes):
    with path.open("wb", buffering=0) as pipe:
        sizes, start = cycle(sizes), 0
        while start < len(content):
            start += pipe.write(content[start : start + next(sizes)])
            time.sleep(0)


@given(
    sizes=st.lists(st.integers(1, 9000), min_size=1, max_size=5).map(lambda own: [*own, 400]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    is_european=st.booleans(),
    lost_rows=st.integers(0, 40),
)
def test_a_pipe_decides_as_its_file_does(
    model, file, sizes, encoding, newline, is_european, lost_rows
):
    lines = ["Übung 4", *file.read_text().splitlines()]
    text = newline.join(lines[:300] + lines[300 + lost_rows :])
    if is_european:
        text = text.replace(",", ";").replace(".", ",")
    saved, pipe = file.with_name("saved.csv"), file.with_name("pipe")
    saved.write_bytes(text.encode(encoding))
    pipe.unlink(missing_ok=True)
    os.mkfifo(pipe)
    writer = threading.Thread(target=in_pieces, args=[pipe, saved.read_bytes(), sizes])
    writer.start()
    assert_same_decisions(model.run(pipe), model.run(saved))
    writer.join()


@pytest.mark.parametrize("source", ["-", "/dev/stdin"])
def test_standard_input_gives_every_decision(cli, file, source):
    piped = cli("run", MODEL, "--source", source, "--json", input=file.read_text())
    assert piped.stdout == cli("run", MODEL, "--source", file, "--json").stdout != ""


def test_rows_are_decided_before_the_pipe_ends(file):
    command = [sys.executable, "-m", "wearlet", "run", MODEL, "--source", "-", "--json"]
    lines = file.read_text().splitlines(keepends=True)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        run.stdin.writelines(lines[:401])
        run.stdin.flush()
        times_s = [json.loads(run.stdout.readline())["time"] for _ in range(18)]
        assert times_s[-1] == 8.0
        run.stdin.close()
        assert json_lines(run.stdout.read()) == []


def test_a_pipe_calibrates(cli, file):
    done = cli("calibrate", MODEL, "--source=-", "--wearer=ann", "--json", input=file.read_text())
    assert json.loads(done.stdout)["learnt_s"] == {"pendulum": 12}


def test_a_pipe_is_recorded_whole(cli, file, tmp_path, model):
    cli("record", "shoulder", "--source=-", "--out", tmp_path / "b.csv", input=file.read_text())
    assert_same_decisions(model.run(tmp_path / "b.csv"), model.run(file))


@pytest.fixture
def served_pipe(file):
    with serving(MODEL, "--source=-", "--wearer=ann", stdin=subprocess.PIPE) as process:
        process.stdin.write(file.read_text())
        process.stdin.flush()
        yield process


def test_a_served_pipes_history_is_on_the_wall_clock(served_pipe, model, file):
    expected = list(model.run(file))
    wait_until(lambda: len(history("ann")) == len(expected))
    stored = history("ann")
    assert [row["label"] for row in stored] == [decision.label for decision in expected]
    assert datetime.fromisoformat(stored[0]["time"]).timestamp() == pytest.approx(
        time.time(), abs=60
    )


def test_a_served_pipe_that_falls_silent_is_reported(served_pipe):
    wait_until(lambda: any(row["state"] == "lost" for row in history("ann", "events")))
    assert "waiting for a sensor" in ask(served_pipe.links["ann"], "GET", "/healthz")[1]


def test_a_gateway_stops_while_its_pipe_is_open(served_pipe):
    wait_until(lambda: history("ann"))
    served_pipe.terminate()
    assert served_pipe.wait(10) == 0


def test_a_pipe_cannot_be_played_as_a_sensor(model):
    with pytest.raises(wearlet.WearletError, match="Leave out sim:"):
        model.run("sim:-")
