"""Architecture search on a node-classification graph, which only the `nas` command imports.

`graph` reads the file, and `task` puts it on a device and splits its nodes. `methods` and `halving`
choose one of the `aggregators` for each layer, and `training` trains that choice from the start.
`job` runs these steps in order.
"""
