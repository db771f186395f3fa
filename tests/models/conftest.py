import keras
import pytest


@pytest.fixture(scope="module", autouse=True)
def quick_compilation():
    """With models this small, XLA's optimisations cost more than they save."""
    if keras.backend.backend() != "jax":
        yield
        return
    import jax

    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)
