import pickle

from gpubox.cli._terminal import as_option
from gpubox.data import AnnotationError, Hint
from tests.voc.files import obj, write_root, xml


def test_a_hint_is_spelled_for_its_reader():
    error = AnnotationError(
        "{0} is bad", Hint("Pass {}", "on_error", "skip"), Hint("Or {}", "images")
    )
    for copy in error, pickle.loads(pickle.dumps(error)):
        assert str(copy) == "{0} is bad. Pass on_error='skip'. Or images="
        assert copy.spelled(as_option) == "{0} is bad. Pass --on-error skip. Or --images"


def test_a_name_that_reads_like_advice_stays_as_it_is(tmp_path, capsys):
    from gpubox.cli import main

    assert main(["inspect", str(write_root(tmp_path, a=xml(obj("pass origin=0"))))]) == 0
    assert "pass origin=0" in capsys.readouterr().out
