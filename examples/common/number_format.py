"""Number formatting for printed equations."""


def format_number(value: float) -> str:
    """Return `value` with up to six significant digits. Negative zero becomes "0"."""
    return f"{value:z.6g}"


def format_operand(value: float) -> str:
    """Return `value` as the right operand of + or *: in parentheses if it is negative."""
    if value < 0:
        return f"({format_number(value)})"
    return format_number(value)
