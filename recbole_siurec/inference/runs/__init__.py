"""A stored run, opened: `open_run.OpenRun`, and the records of arrays that it is made of."""
