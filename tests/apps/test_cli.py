HELP = """
import sys
from kerasrepr_apps.cli import COMMANDS, main

for command in ([], *([name] for name in COMMANDS)):
    main([*command, "--help"], standalone_mode=False)
print(sorted({"keras", "numpy", "tensorflow"} & set(sys.modules)))
"""


def test_help_imports_nothing_slow(python):
    assert python(HELP).splitlines()[-1] == "[]"


def test_the_shell_completes_commands_and_options(python):
    script = "from kerasrepr_apps.cli import main; main(prog_name='kerasrepr')"
    for words, expected in (("kerasrepr tr", "train"), ("kerasrepr train --recipe sm", "small")):
        place = str(words.count(" "))
        offered = python(script, _KERASREPR_COMPLETE="bash_complete", COMP_WORDS=words, COMP_CWORD=place)
        assert offered.split() == [f"plain,{expected}"]


WINDOWS_PIPE = """
import io, sys
from kerasrepr_apps.cli import main

sys.stdout = io.TextIOWrapper(written := io.BytesIO(), "cp1252")
main(["inspect", "--data", sys.argv[1]], standalone_mode=False)
sys.stdout.flush()
print(written.getvalue().hex(), file=sys.__stdout__)
"""


def test_redirected_output_takes_any_class_name(python, make_images, tmp_path):
    (make_images(tmp_path, per_class=2) / "red").rename(tmp_path / "猫é")
    assert "猫é" in bytes.fromhex(python(WINDOWS_PIPE, tmp_path, PYTHONIOENCODING="")).decode()
    chosen = bytes.fromhex(python(WINDOWS_PIPE, tmp_path, PYTHONIOENCODING="cp1252"))
    assert r"\u732bé" in chosen.decode("cp1252")
