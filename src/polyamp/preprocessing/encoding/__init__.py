"""Columns of numbers, text and dates as features, for table files and data frames alike.

A `Sheet` holds named columns, `columns` infers their types and encodes them, and an `Encoding`
records the result.
"""
