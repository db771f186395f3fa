"""Errors that a user can fix. The command line prints them without a traceback."""


class KasrError(Exception):
    """The base of every error whose message is written for a user."""


class InputError(KasrError, ValueError):
    """A recording, manifest, text or option that cannot be used as given."""


class PresetError(KasrError):
    """A preset that cannot be found, downloaded, loaded or published."""
