from tests.compiling import quick_compilation  # noqa: F401
