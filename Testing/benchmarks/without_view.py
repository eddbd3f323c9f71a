"""Stands in for the command in thorax-bench's run.py, and trains with no --view.

run.py WORK --rows theatre --command "python Testing/benchmarks/without_view.py"
"""

import sys

from LungReconLib.cli.main import main

words = sys.argv[1:]
if "--view" in words:
    del words[words.index("--view") : words.index("--view") + 2]
sys.exit(main(words))
