"""Which row of a model each row of an item table is, and the reverse."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from rfrec.model import Model
from rfrec.pacing import pause
from rfrec.scoring.latent import RowNumbers
from rfrec.scoring.table import ItemTable, grown

_CHUNK = 5_000


class RowMap:
    """Maps rows between a table and a model. On either side, -1 is an item that is not there."""

    def __init__(self, table: ItemTable, model: Model | None) -> None:
        self.table, self.model = table, model
        self.model_size = len(model.item_ids) if model else 0
        self.to_table = np.full(self.model_size + 1, -1, dtype=np.intp)
        self._model_rows = np.zeros(0, dtype=np.intp)
        self._matched = 0
        self.catch_up()

    def catch_up(self) -> None:
        """Match the table's new rows."""
        size = len(self.table.ids)
        if len(self._model_rows) < (capacity := self.table.capacity):
            self._model_rows = grown(self._model_rows, capacity, fill=-1)
        if self.model is not None:
            for start in range(self._matched, size, _CHUNK):
                found = self.model.rows(self.table.ids[start : min(start + _CHUNK, size)])
                self._model_rows[start : start + len(found)] = found
                self.to_table[found[found >= 0]] = start + np.flatnonzero(found >= 0)
                pause()
        self._matched = size

    def model_rows(self, table_rows: RowNumbers) -> NDArray[np.intp]:
        return self._model_rows.take(table_rows)

    def table_rows(self, model_rows: RowNumbers) -> NDArray[np.intp]:
        return self.to_table.take(model_rows)
