"""The files and folders that commands write: their formats, their locks and atomic writing."""
