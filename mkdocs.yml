site_name: cvxmono
site_description: Certified distributionally robust linear models that never get worse with more data

theme:
  name: readthedocs
  highlightjs: false

nav:
  - Home: index.md
  - Guide:
      - Getting started: getting-started.md
      - Tables: tables.md
      - Monotone estimators: monotone.md
      - In production: production.md
      - Choosing a rule: rules.md
      - Robust estimators: estimators.md
      - Inference: inference.md
      - Programs: programs.md
      - Certificates: certificates.md
      - Plots: plots.md
  - Reference:
      - Streams and risks: streams.md
      - Estimator settings: settings.md
      - How cells are read: cells.md
      - Losses, balls and solves: parts.md
      - Certificate fields and files: certificate-format.md
      - The papers' algorithms: papers.md
      - Risk curves: curves.md
      - Rows on a Dask cluster: sharded.md
      - Extending: extending.md
      - API: api.md
      - Changelog: changelog.md
  - How it works:
      - The guarantee: guarantee.md
      - Its price: price.md
      - Errata of the papers: errata.md
      - The judge of certificates: judge.md
      - The solver: solver.md
      - Constraints, groups and Wasserstein balls: extensions.md
      - Benchmarks: benchmarks.md
      - The default penalty: default-penalty.md
      - The method of inference: inference-method.md
      - Architecture: architecture.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: true
            show_source: false
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            filters: ["!^_"]
            docstring_options:
              warn_missing_types: false
