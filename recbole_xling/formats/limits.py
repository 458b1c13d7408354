"""Size limits far above real use. A file that exceeds one is rejected during parsing."""

from recbole_xling.utils.errors import UserError

MAX_LINE_LENGTH = 1 << 25
MAX_TITLE_LENGTH = 10_000
MAX_CANDIDATE_COUNT = 10_000

LINE_LENGTH_ERROR = f"this line has more than {MAX_LINE_LENGTH:,} characters, which is the limit."
TITLE_LENGTH_ERROR = (
    f"the title has more than {MAX_TITLE_LENGTH:,} characters, which is the limit. Is it the body?"
)
CANDIDATE_COUNT_ERROR = (
    f"the impression has more than {MAX_CANDIDATE_COUNT:,} candidates, which is the limit."
)


def validate_title(title: str, location: object, line: int | None = None) -> str:
    if len(title) > MAX_TITLE_LENGTH:
        raise UserError(f"{location}{f', line {line}' if line else ''}: {TITLE_LENGTH_ERROR}")
    return title
