"""The models. Each is one file here and one YAML file in `properties/model`."""
