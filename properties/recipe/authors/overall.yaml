# The authors' settings are those in properties/model/, with the values that the files here add.
# Setting learning_rate switches off the default schedule of properties/large_steps.yaml.
