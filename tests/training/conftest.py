import sys

import pytest

SIGNAL_AT_A_STEP = """
import os, sys
from kerasrepr.training.supervisor import Supervisor
from kerasrepr_apps.cli import main

begin, number, step = Supervisor.on_train_batch_begin, int(sys.argv[1]), int(sys.argv[2])

def signal_then_begin(self, batch, logs=None):
    if self.current[batch] == step:
        os.kill(os.getpid(), number)
    begin(self, batch, logs)

Supervisor.on_train_batch_begin = signal_then_begin
main(sys.argv[3:])
"""


@pytest.fixture
def signalling():
    """Return the start of a command that runs the program, and signals it as a training step begins."""
    return lambda number, step: [sys.executable, "-c", SIGNAL_AT_A_STEP, str(int(number)), str(step)]
