---
namespace: bronze
name: talos
version: 0.2.0
readme: README.md
description: Build, upgrade and repair Kubernetes clusters on bare-metal Talos Linux
authors:
  - The bronze.talos maintainers
license:
  - GPL-3.0-or-later
tags: [infrastructure, linux, kubernetes, talos, cilium, longhorn]
# Galaxy requires this. Set it to the real address before publishing.
repository: https://git.example.com/bronze/talos
dependencies:
  kubernetes.core: ">=6.4.0"
build_ignore:
  - .*
  - bench
  - collections
  - conformance
  - dist
  - lab
  - molecule
  - tests
  - tools
  - Makefile
  - pyproject.toml
