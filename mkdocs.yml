site_name: recbole-siurec
strict: true
use_directory_urls: false  # so that site/ can be read without a server
hooks: [manual/hooks.py]
extra_css: [style.css]

theme:
  name: readthedocs
  highlightjs: false  # it would have each reader's browser ask another host
  navigation_depth: 2

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: README.md
  - Tutorials:
      - From a log to a live server: tutorials/shop.md
      - From an idea to a paper's table: tutorials/paper.md
  - Guides for a shop:
      - guides/data.md
      - guides/databases.md
      - guides/fit.md
      - guides/lists.md
      - guides/rules.md
      - guides/serving.md
      - guides/live.md
      - guides/nightly.md
  - Guides for research:
      - guides/training.md
      - guides/comparing.md
      - guides/own-models.md
      - guides/recbole.md
      - guides/other-tasks.md
      - guides/datasets.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/models.md
      - reference/python.md
      - reference/classes.md
      - reference/routes.md
      - run-folders.md
      - reference/papers.md
  - The project:
      - how-it-works.md
      - results.md
      - CHANGELOG.md
      - development.md
