"""Labelled images: one form in memory, and the file formats that people have them in."""

from zoo.data.dataset import Dataset, Expression, Id, Sample
from zoo.data.reading import read_dataset
from zoo.data.records import DataError

__all__ = ["DataError", "Dataset", "Expression", "Id", "Sample", "read_dataset"]
