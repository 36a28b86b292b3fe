import os

from hypothesis import settings

# Test programs are small, and parallel workers would fight over BLAS threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
