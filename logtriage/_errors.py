"""Errors that are the caller's to fix. The command line prints each as one line and exits 2."""


class TriageError(Exception):
    """Wrong usage, or something that tf-triage needs is missing."""


class InputError(TriageError):
    """The input is missing, empty or unreadable."""


class PatternError(TriageError):
    """A pattern file is broken. The message names the file, the rule and the reason."""
