"""DuckDB's hash in Spark SQL, so that both engines draw the same samples of users and items.

A digest that both have, such as MD5, would cost DuckDB a second for every million ids. Results are
signed integers with the same 64 bits.
"""

_MIXER = 0xD6E8FEB86659FD93
_SEED = 0xE17A1465
_BY_LENGTH = 0xC6A4A7935BD1E995
_LOW = 2**32 - 1
_LOW_NIBBLES = 0x0F0F0F0F0F0F0F0F


def of_integer(value: str) -> str:
    folded = "(h ^ shiftrightunsigned(h, 32))"
    step = _times(folded, _MIXER)
    return f"aggregate(array(1, 2), CAST({value} AS BIGINT), (h, i) -> {step}, h -> {folded})"


def of_text(text: str) -> str:
    # Each word is eight bytes, lowest first. Reversing its digits also swaps each byte's halves.
    words = (
        f"transform(regexp_extract_all(hex({text}), '.{{1,16}}', 0),"
        " digits -> CAST(conv(reverse(digits), 16, -10) AS BIGINT))"
    )
    word = f"(shiftleft(w & {_LOW_NIBBLES}L, 4) | (shiftrightunsigned(w, 4) & {_LOW_NIBBLES}L))"
    start = f"{_SEED}L ^ {_times(f'CAST(octet_length({text}) AS BIGINT)', _BY_LENGTH)}"
    return of_integer(f"aggregate({words}, {start}, (h, w) -> {_times(f'(h ^ {word})', _MIXER)})")


def _times(value: str, factor: int) -> str:
    """The product modulo 2^64, from halves, since Spark raises an error at an overflow."""
    # As signed numbers, the factor's halves keep each partial product within 63 bits.
    low = _signed(factor)
    high = _signed((factor - low) >> 32)
    bottom, top = f"({value} & {_LOW}L)", f"shiftrightunsigned({value}, 32)"
    carried = f"shiftright({bottom} * {low}L, 32)"
    crossed = f"(({top} * {low}L) & {_LOW}L) + (({bottom} * {high}L) & {_LOW}L)"
    return f"(shiftleft({carried} + {crossed}, 32) | (({bottom} * {low}L) & {_LOW}L))"


def _signed(bits: int) -> int:
    return (bits + 2**31) % 2**32 - 2**31
