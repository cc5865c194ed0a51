import json

from kerasrepr.listing import LISTINGS
from kerasrepr.weights import CATALOGUE


def test_json(cli):
    listed = {each["name"]: each for each in json.loads(cli("models", "--json").stdout)}
    assert list(listed) == list(LISTINGS)
    assert {entry["name"] for each in listed.values() for entry in each["weights"]} == set(CATALOGUE)
    assert listed["googlenet"]["weights"][0]["preprocessing"]["bgr"] is True


def test_the_tables_need_no_keras(python):
    printed = python(
        "import sys, kerasrepr_apps.cli as cli\n"
        "cli.main(['models'], standalone_mode=False)\n"
        "print('keras' in sys.modules)"
    )
    assert "138,357,544" in printed and "resnet18.a1_in1k" in printed
    assert printed.endswith("False\n")
