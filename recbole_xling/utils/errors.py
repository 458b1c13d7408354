"""Errors that the user can fix."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Invalid settings or input files. The command line prints it and exits with status 2."""


def build_line_error(file: object, line: int, problem: str) -> UserError:
    return UserError(f"{file}, line {line}: {problem}")


def format_suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the closest choice, with a leading space, or ""."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    closest = get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean '{by_lower_case[closest[0]]}'?" if closest else ""


def format_os_error(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return (
            f"The disk is full ({error.strerror}). Free some space and run the command again, "
            "with --resume=True if it trains. What was finished is kept."
        )
    return str(error)


def get_first_line(error: BaseException) -> str:
    """Return the first line of a library's error, to quote in one of ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]
