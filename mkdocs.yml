site_name: evalcore
use_directory_urls: false # so that site/index.html works without a server
theme:
  name: mkdocs
  color_mode: auto
  user_color_mode_toggle: true
  highlightjs: false # It would come from another site.
hooks: [tools/reference.py]
markdown_extensions: [tables, fenced_code]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: {show_root_heading: true, show_root_full_path: false, show_source: false, show_bases: false}
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Tutorials:
      - tutorials/first-comparison.md
      - tutorials/own-method.md
      - tutorials/new-data.md
  - How to:
      - how-to/studies.md
      - how-to/own-data.md
      - how-to/more-data.md
      - how-to/compare-data.md
      - how-to/explain.md
      - how-to/rivals.md
      - how-to/methods.md
      - how-to/large-models.md
      - how-to/import-results.md
      - how-to/export.md
      - how-to/ship-a-model.md
      - how-to/pretrain.md
      - how-to/slurm.md
      - how-to/ray.md
      - how-to/check-a-gpu.md
      - how-to/workspace.md
      - how-to/share.md
  - Reference:
      - reference/settings.md
      - reference/commands.md
      - reference/python.md
      - reference/dashboard.md
      - reference/tasks.md
      - reference/data-formats.md
      - reference/checkpoints.md
      - reference/families.md
      - reference/tables.md
  - Explanation:
      - explanation/verdicts.md
      - explanation/geometry.md
      - explanation/decoders.md
      - explanation/queue.md
      - explanation/gpus.md
      - explanation/speed.md
      - explanation/reproductions.md
