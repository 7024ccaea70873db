import runpy

from support.paths import ROOT


def test_generated_files_agree_with_the_models():
    files = runpy.run_path(str(ROOT / "tools" / "generate.py"))["generated_files"]()
    stale = [str(path) for path, text in files.items() if not path.is_file() or path.read_text() != text]
    assert not stale, "run `make generate`"
    assert {role / "meta" / "main.yml" for role in (ROOT / "roles").iterdir()} <= set(files)
