"""`python benchmarks/faithfulness --help`"""

import signal
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[2])
from harness.environment import enter

enter("pandas", "statsmodels", "tabulate", "inflect", "beautifulsoup4", "matplotlib", load_host=False)

from benchmarks.faithfulness.command import main
from benchmarks.faithfulness.records import BenchmarkError

signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the benchmark's own servers stop too
try:
    main(sys.argv[1:])
except (BenchmarkError, OSError) as error:
    sys.exit(str(error))
except KeyboardInterrupt:
    sys.exit("Stopped. Run the same command to go on.")
