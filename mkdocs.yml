# `make docs` builds the manual into site/. tools/manual.py adds the README, and takes the menu from its table of pages.
site_name: setpoint
use_directory_urls: false
hooks: [tools/manual.py]
watch: [README.md, CONTRIBUTING.md, examples]

theme:
  name: material
  font: false # its fonts would come from the network
  logo: icon.svg
  favicon: icon.svg
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: { icon: material/weather-night, name: Dark theme }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: { icon: material/weather-sunny, name: Light theme }

extra_css: [manual.css]

plugins:
  - search:
      separator: '[\s\-,:=/()\[\]`".@]+' # so that `prune` finds `ctx.prune()`
  - offline

extra:
  generator: false
  polyfills: [iframe-worker.js] # with no script of this name, the offline plugin takes one from the network

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
