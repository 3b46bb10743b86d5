"""Parquet files, whose columns keep the types that they were saved with."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from counterleak.tables.readers import limits

MAGIC = b"PAR1"


def read(path: Path) -> pd.DataFrame:
    with pq.ParquetFile(path) as file:
        about = file.metadata
        limits.check_width(about.num_columns, path)
        limits.check_size(about.num_rows * about.num_columns, path)
        # A repeated value is stored once, so only decoding shows how large the table is.
        batches, size = [], 0
        for batch in file.iter_batches(batch_size=8_192):
            limits.check_size(size := size + batch.nbytes, path)
            limits.check_cells(batch, path)
            batches.append(batch)
        table: pd.DataFrame = pa.Table.from_batches(batches, file.schema_arrow).to_pandas()
    return table.rename(columns=lambda name: name.strip() if isinstance(name, str) else name)
