"""Builds and runs a `Plan` in Lava.

Intel's extension for boards needs Python 3.10, so this package stays valid there. It imports
nothing else of kgc, and no library that Lava does not bring.
"""
