from hypothesis import settings

from harness.host import import_host

import_host()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
