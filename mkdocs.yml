site_name: counterleak
strict: true
use_directory_urls: false
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 4 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            extensions: [docs/reference_extension.py]
            inherited_members: [fit, explain, get_params, set_params, save, privacy]
            filters: public
            heading_level: 3
            show_bases: false
            show_source: false
            show_root_toc_entry: false

exclude_docs: "*.py"

nav:
  - index.md
  - Audit: [auditing.md, endpoints.md, report.md, verdicts.md, ci.md, threats.md]
  - Explain: [explaining.md, recourse.md, optimal.md, notices.md, shipping.md, guarantee.md, serving.md]
  - Inputs: [files.md, models.md, config.md]
  - Research: [methods.md, reproducing.md, claims.md]
  - Look up: [reference.md, api.md, glossary.md, scaling.md, architecture.md]
  - Benchmarks:
      - benchmarks.md
      - benchmarks/membership.md
      - benchmarks/extraction.md
      - benchmarks/explainers.md
      - benchmarks/recourse.md
      - benchmarks/optimal.md
      - benchmarks/reasons.md
      - benchmarks/defences.md
      - benchmarks/speed.md
