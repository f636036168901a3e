"""One column of a sheet. Each distinct text is read once, which is what makes a million rows quick."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from adaptive_oed.data.sheets import Sheet
from adaptive_oed.data.values import as_number, ungroup
from adaptive_oed.data.writing import unquote
from adaptive_oed.errors import InputError

_MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(?![\deE]).*")


@dataclass(frozen=True)
class Column:
    """Row `rows[i]` of the file holds `texts[codes[i]]`."""

    sheet: Sheet
    header: str
    texts: list[str]
    codes: NDArray[np.intp]
    rows: NDArray[np.intp]

    @classmethod
    def of(cls, sheet: Sheet, position: int) -> Self:
        values = sheet.body[position]
        if values.dtype == object:
            # Otherwise True and 1 would count as the same value.
            values = values.map(str, na_action="ignore")
        codes, distinct = pd.factorize(values)
        texts = ["", *(unquote(str(value).strip()) for value in distinct.to_numpy())]
        return cls(sheet, sheet.headers[position], texts, codes + 1, values.index.to_numpy())

    def where(self, keep: NDArray[np.bool_]) -> Self:
        return replace(self, codes=self.codes[keep], rows=self.rows[keep])

    def read(self, read_value: Callable[[str], Any], dtype: type = object) -> NDArray[Any]:
        """Return every row's value, or refuse the first row for which `read_value` raises `ValueError`."""
        values: NDArray[Any] = np.zeros(len(self.texts), dtype)
        for code in pd.unique(self.codes):
            try:
                values[code] = read_value(self.texts[code])
            except ValueError as error:
                self.refuse(self.codes == code, str(error))
        return values[self.codes]

    def read_numbers(self, read_value: Callable[[str], Any], dtype: type) -> NDArray[Any]:
        """As `read`, but 1,200 is refused unless another value shows its mark to be a decimal one."""
        doubtful = {
            mark
            for mark in self.sheet.grouping_marks
            if not any(
                mark in text and as_number(text) is not None and not _MAY_BE_THOUSANDS.fullmatch(text)
                for text in self.texts
            )
        }

        def read_if_clear(text: str) -> Any:
            plain = ungroup(text)
            if plain == text and (match := _MAY_BE_THOUSANDS.fullmatch(text)) and match[1] in doubtful:
                raise ValueError(
                    f"in {text!r}, {match[1]!r} could mark thousands or decimals. "
                    "Save numbers without thousands separators, or save the file as xlsx"
                )
            return read_value(plain)

        return self.read(read_if_clear, dtype)

    def refuse(self, faulty: NDArray[np.bool_], problem: str) -> NoReturn:
        place = f"{self.sheet.origin}, row {self.rows[faulty.argmax()]}, column {self.header!r}"
        raise InputError(f"{place}: {problem}") from None
