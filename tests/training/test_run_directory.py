from ft2tf.training.run_directory import RunDirectory


def test_checkpoint_keeps_the_mode_of_the_file_that_it_replaces(tmp_path):
    directory = RunDirectory(tmp_path)
    directory.write_state({"step": 1})
    directory.state.chmod(0o600)
    directory.write_state({"step": 2})
    assert directory.state.stat().st_mode & 0o777 == 0o600
