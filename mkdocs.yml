site_name: nosmooth
theme: readthedocs
exclude_docs: results/*.md
nav:
  - Getting started: index.md
  - From a CSV file: from-csv.md
  - Your own data: your-data.md
  - Choosing an architecture: architectures.md
  - Variational refinement: variational.md
  - Comparing models: comparing.md
  - Metrics: metrics.md
  - Plots: plots.md
  - Saving: saving.md
  - Command line: command-line.md
  - Systems and data sets: systems.md
  - Observability: observability.md
  - Extending: extending.md
  - Scaling up: scaling.md
  - Benchmarks: benchmarks.md
  - The paper and the code: paper.md
  - Limits: limits.md
  - API reference: api.md
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.snippets:
      base_path: !relative $config_dir
      check_paths: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            show_root_heading: true
            show_source: false
