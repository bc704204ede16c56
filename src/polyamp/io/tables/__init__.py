"""Reading a CSV, TSV, Parquet or Excel table as features and a target.

A file becomes a `Grid` of text (`delimited`, `workbook`), and then a `Sheet` of named columns
(`layout`, `footer`). Arrow data is a `Sheet` at once. `preprocessing.encoding` does the rest.
"""

from polyamp.io.tables.read import PredictionTable, Table, read_rows, read_table

__all__ = ["PredictionTable", "Table", "read_rows", "read_table"]
