"""With models as small as the tests', XLA's optimisations cost more than they save."""

import contextlib
from unittest import mock

import pytest

from kasr import backend


@contextlib.contextmanager
def unoptimised():
    """For all that JAX compiles. `XLA_FLAGS` would also reach TensorFlow, which aborts on them."""
    if backend.name() != "jax":
        yield
        return
    from jax._src import compiler

    from tests.layers.helpers import _quick_compilation

    quick, usual = _quick_compilation(), compiler.get_compile_options

    def options(*arguments, env_options_overrides=None, **others):
        overrides = quick | (env_options_overrides or {})
        return usual(*arguments, env_options_overrides=overrides, **others)

    with mock.patch.object(compiler, "get_compile_options", options):
        yield


@pytest.fixture(scope="module", autouse=True)
def quick_compilation():
    """A folder's `conftest.py` imports this."""
    with unoptimised():
        yield
