import pytest
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that it can be limited)
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def one_blas_thread():
    """As the engine runs learners."""
    with threadpool_limits(1):
        yield
