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
