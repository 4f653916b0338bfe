import json
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import av
import pytest
from PIL import Image

from ft2tf.cli import batch_runner, main
from ft2tf.cli.batch_table import parse_settings, read_rows
from ft2tf.cli.job import Job
from ft2tf.errors import FT2TFError

FAST_OPTIONS = ["--silent", "--emotion", "neutral"]


@pytest.fixture
def project(portrait, tmp_path):
    (directory := tmp_path / "project").mkdir()
    Image.open(portrait).reduce(3).save(directory / "me.png")
    return directory


@pytest.fixture
def run_batch(pipe, project, monkeypatch, capsys):
    monkeypatch.setattr(batch_runner, "load_pipeline", lambda _: pipe)

    def run_table(content, *arguments):
        """Return the exit status, and the lines of standard error."""
        (project / "jobs.csv").write_text(content, "utf-8")
        status = main(["batch", str(project / "jobs.csv"), "-o", str(project / "out"), *FAST_OPTIONS, *arguments])
        return status, capsys.readouterr().err.splitlines()

    return run_table


def list_outputs(project):
    files = (path for path in (project / "out").rglob("*") if path.is_file() and ".ft2tf-batch" not in path.parts)
    return {path.relative_to(project / "out").as_posix(): path.stat().st_mtime_ns for path in files}


def test_cells_override_the_commands_options_and_each_face_loads_once(run_batch, project, monkeypatch):
    loaded, load_face = [], Job.load_face
    monkeypatch.setattr(Job, "load_face", lambda job: loaded.append(job.faces) or load_face(job))
    (project / "script.ssml").write_text('<speak><sub alias="Hello">Hi</sub>.</speak>')
    table = "text,text_file,face,output,size,voice,notes\nHi.,,me.png,a,,,x\n"
    table += ",script.ssml,me.png,en\\b.webm,64x96,en_US-ljspeech-medium,"
    assert run_batch(table, "--size", "32x32", "--subtitles", "srt") == (0, ["ft2tf: Ignoring the columns 'notes'."])
    assert sorted(list_outputs(project)) == ["a.mp4", "a.srt", "en/b.srt", "en/b.webm"] and len(loaded) == 1
    for name, expected in {"a.mp4": (32, 0), "en/b.webm": (96, 1)}.items():
        with av.open(project / "out" / name) as container:
            assert (container.streams.video[0].cctx.height, len(container.streams.audio)) == expected
    assert (project / "out/en/b.srt").read_text().splitlines()[2] == "Hi."


def test_bad_rows_are_reported_before_any_video_is_made_and_the_rest_are_made(run_batch, project, monkeypatch, capsys):
    Image.new("RGB", (64, 64)).save(project / "wall.png")
    (project / "out").mkdir()
    (project / "out/link").symlink_to(project)
    (project / "out/source.mp4").write_bytes(b"a recording")
    rows = {
        "Hi.,missing.png,b.mp4": "no such file",
        "Hi.,me.png,../c.mp4": "outside the output directory",
        f"Hi.,me.png,{project}/d.mp4": "outside the output directory",
        "Hi.,me.png,link/e.mp4": "outside the output directory",
        "Hi.,me.png,A.mp4": "also the output of row 2",
        "Hi.,me.png,source.mp4": "an input of row 9",
        "Hi.,out/source.mp4,f.avi": "must end in",
        "Hi, you.,me.png,g.mp4": "It has 4 cells",
        "Привет.,me.png,h.mp4": "cannot be read in English",
        ",me.png,i.mp4": "`text`",
        "Hi.,wall.png,j.mp4": "No face found",
    }
    early_errors, write_outputs = [], Job.write_outputs
    monkeypatch.setattr(
        Job,
        "write_outputs",
        lambda *args: early_errors.extend(capsys.readouterr().err.splitlines()) or write_outputs(*args),
    )
    status, errors = run_batch("\n".join(["text,face,output", "Hi.,me.png,a.mp4", *rows]))
    assert (status, errors) == (1, ["ft2tf: 11 of 12 rows failed. Fix them, and run the command again."])
    for number, (error, cause) in enumerate(zip(early_errors, rows.values(), strict=True), 3):
        assert f"jobs.csv, row {number}: " in error and cause in error
    assert sorted(list_outputs(project)) == ["a.mp4", "source.mp4"] and not list(project.glob("*.mp4"))
    assert (project / "out/source.mp4").read_bytes() == b"a recording"


def test_a_second_run_makes_only_what_is_missing_or_changed(run_batch, project):
    (project / "script.txt").write_text("Hi.")
    table = "text,text_file,output\nHi.,,same\nHi.,,deleted\nHi.,,truncated\n{},,edited\n,script.txt,file"
    assert run_batch(table.format("Hi."), "--face", str(project / "me.png")) == (0, [])
    (project / "out/deleted.mp4").unlink()
    (project / "out/truncated.mp4").write_bytes(b"")
    (project / "script.txt").write_text("Ho.")
    before = list_outputs(project)
    assert run_batch(table.format("Ho."), "--face", str((project / "me.png").rename(project / "moved.png"))) == (0, [])
    after = list_outputs(project)
    assert len(after) == 5 and [name for name in after if after[name] == before.get(name)] == ["same.mp4"]


def test_ctrl_c_stops_the_workers_and_leaves_no_partial_video(run_batch, project, monkeypatch, request):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    check_stopped, signals = batch_runner.BatchRunner._check_stopped, [signal.SIGINT]

    def interrupt_once(runner, seconds):
        while signals:
            signal.pthread_kill(threading.main_thread().ident, signals.pop())
        check_stopped(runner, seconds)

    monkeypatch.setattr(batch_runner.BatchRunner, "_check_stopped", interrupt_once)
    assert run_batch(f"text,face,output\n{'On and on. ' * 200},me.png,a") == (130, ["ft2tf: Interrupted."])
    assert list_outputs(project) == {}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'text,output,speed,emotion_strength,ssml,seed\n"Hi, é.",a,1.25,0.5,true,3'.encode()),
        (
            "a.csv",
            "Launch;;;;;\r\n;;;;;\r\nText;Output;Speed;Emotion strength;SSML;Seed;\r\n"
            "Hi, é.;a;1,25;50%;TRUE;3,00;\r\n;;;;;".encode("utf-8-sig"),
        ),
        (
            "a.txt",
            "text\toutput\tspeed\temotion-strength\tssml\tseed\nHi, é.\t a \t1.25\t.5\tyes\t3.0\n".encode("utf-16"),
        ),
        (
            "a.jsonl",
            json.dumps(
                {
                    "text": "Hi, é.",
                    "output": "a",
                    "speed": 1.25,
                    "emotion_strength": 0.5,
                    "ssml": True,
                    "seed": 3,
                    "audio": None,
                }
            ).encode(),
        ),
    ],
)
def test_a_table_is_read_as_spreadsheets_save_it(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    (row,) = read_rows(tmp_path / name)[0].values()
    expected = {"text": "Hi, é.", "output": "a", "speed": 1.25, "emotion_strength": 0.5, "ssml": True, "seed": 3}
    assert parse_settings(row, tmp_path) == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Hi.,me.png,a.mp4", "no header"),
        ("text,output,emotoin\nHi.,a,sad", "Rename it to 'emotion'"),
        ("text,output,Text\nHi.,a,Ho.", "more than one column"),
        ('text,output\nHi.,a\n"Ho.,b\nHa.,c', "row 3: A quotation mark"),
        ("text,output\n", "no rows"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, content, cause):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(FT2TFError, match=cause):
        read_rows(tmp_path / "a.csv")


def test_two_ranks_share_the_rows_and_a_failure_stops_neither(project):
    rows = ["Hi.,missing.png,a", "Hi.,me.png,b", "Hi.,missing.png,c", "Hi.,me.png,d"]  # rank 0 finishes first
    (project / "jobs.csv").write_text("\n".join(["text,face,output", *rows]))
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    scripts = Path(sys.executable).parent
    command = [scripts / "accelerate", "launch", "--multi_gpu", "--num_processes=2", f"--main_process_port={port}"]
    command += ["--no_python", scripts / "ft2tf", "batch", "jobs.csv", "-o", "out", *FAST_OPTIONS]
    environment = os.environ | {"ACCELERATE_USE_CPU": "true"}
    result = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "Made 2 of 4 videos in out; 0 up to date.\n"), result.stderr
    assert result.stderr.count("no such file") == 2 and sorted(list_outputs(project)) == ["b.mp4", "d.mp4"]


def test_tilde_in_an_output_stays_inside_the_output_directory(run_batch, project, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(project)
    assert run_batch("text,face,output\nHi.,me.png,~/a.mp4", "-o", ".")[0] == 0
    assert (project / "~/a.mp4").exists() and not (tmp_path / "a.mp4").exists()


def test_input_of_a_bad_row_is_not_overwritten(run_batch, project):
    (project / "take.mp4").write_bytes(b"footage")
    status, errors = run_batch("text,face,output,speed\nHi.,take.mp4,a,fast\nHi.,me.png,take.mp4,", "-o", str(project))
    assert status == 1 and "it is an input of row 2" in errors[1] and (project / "take.mp4").read_bytes() == b"footage"


def test_background_color_is_not_taken_for_a_directory_of_that_name(project):
    (project / "white").mkdir()
    assert parse_settings({"background": "white"}, project) == {"background": "white"}
