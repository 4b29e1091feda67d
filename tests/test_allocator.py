import os
import platform
import subprocess
import sys

import pytest

# Prints how many pages five passes like a network's fault in, once a first pass has been made.
PASSES = """
import resource, sys
from aerodet import allocator

def one_pass():
    return len([b"x" * (4 << 20) for _ in range(8)])

for name in sys.argv[1:]:
    getattr(allocator, name)()
one_pass()
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
for _ in range(5):
    one_pass()
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


def page_faults(*calls, **environment):
    return int(subprocess.check_output([sys.executable, "-c", PASSES, *calls], env=os.environ | environment))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_freed_memory_is_used_again_unless_the_program_has_chosen_otherwise():
    untouched = page_faults()
    assert page_faults("reuse_freed_memory") < untouched / 10
    assert page_faults("expect_large_blocks") < untouched / 10
    assert page_faults("expect_large_blocks", MALLOC_TRIM_THRESHOLD_="0") > untouched / 2
